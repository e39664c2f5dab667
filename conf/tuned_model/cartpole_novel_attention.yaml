hidden: [64]
memory:
  widths: [64]
  window: 8
