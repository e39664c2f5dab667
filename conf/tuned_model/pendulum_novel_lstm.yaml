hidden: [64]
lstm: [64]
previous_action: true
critic_hidden: [64, 64]
