hidden: [64]
memory:
  widths: [64]
