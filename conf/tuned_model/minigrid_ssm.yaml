hidden: [64]
activation: relu
