hidden: [32]
previous_action: true
memory:
  widths: [128]
