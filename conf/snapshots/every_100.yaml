interval: 100
