lstm: [256]
