hidden: [32]
previous_action: true
lstm: [128]
