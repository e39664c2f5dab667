hidden: [64]
memory:
  widths: [64]
previous_action: true
critic_hidden: [64, 64]
