hidden: [32]  # for the action mask alone, since the board gets convolutions
activation: relu
