hidden: [64]
lstm: [64]
