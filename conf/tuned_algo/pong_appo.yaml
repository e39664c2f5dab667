reward_clip: 1.0
lr: 1.5e-3
batch_size: 512
epochs: 2
clip: 0.2
value_coef: 1.0
entropy_coef: 0.02
max_grad_norm: 0.5
