rollout: 8
minibatches: 2
gamma: 0.97
gae_lambda: 0.8
lr_final_scale: 0.0
entropy_coef: 0.05
