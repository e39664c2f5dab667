reward_clip: 1.0
entropy_coef: 0.01
lr: 5e-4
batch_size: 256
epochs: 2
clip: 0.1
max_grad_norm: 0.5
