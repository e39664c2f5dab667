interval: 1
