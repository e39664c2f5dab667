hidden: [64]
activation: relu
lstm: [128]
