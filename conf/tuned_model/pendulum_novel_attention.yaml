hidden: [64]
memory:
  widths: [64]
  window: 8
previous_action: true
critic_hidden: [64, 64]
