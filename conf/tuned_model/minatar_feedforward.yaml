images: none  # on a 10x10 grid, an MLP learns more in a minute of a CPU than convolutions do
hidden: [128, 128]
activation: relu
