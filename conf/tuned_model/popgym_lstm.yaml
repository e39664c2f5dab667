hidden: [128]
previous_action: true
lstm: [128]
