hidden: [256, 256]
activation: relu
