hidden: [128]
previous_action: true
memory:
  widths: [128]
