hidden: [64]
activation: relu
memory:
  widths: [64]
  window: 32
  heads: 2
