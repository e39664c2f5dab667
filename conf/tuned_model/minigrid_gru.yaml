hidden: [64]
activation: relu
memory:
  widths: [128]
