lstm: []
