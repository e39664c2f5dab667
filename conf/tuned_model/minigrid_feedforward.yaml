activation: relu
