interval: null
