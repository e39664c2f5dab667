reward_clip: 1.0
entropy_coef: 0.01
lr: 5e-4
