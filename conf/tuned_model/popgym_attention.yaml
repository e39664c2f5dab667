hidden: [32]
previous_action: true
memory:
  widths: [64]
  window: 128
  heads: 4
