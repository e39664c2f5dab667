reward_clip: 1.0
