rollout: 64
batch_size: 1024
epochs: 2
lr: 1e-3
entropy_coef: 0.01
