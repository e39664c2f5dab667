rollout: 64
minibatches: 4
epochs: 4
lr: 1e-3
lr_final_scale: 0.0
entropy_coef: 0.0
