rollout: 64
gamma: 0.995
gae_lambda: 0.98
lr: 2e-3
entropy_coef: 0.01
entropy_final_scale: 0.0
