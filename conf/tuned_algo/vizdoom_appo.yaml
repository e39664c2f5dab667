batch_size: 256
epochs: 2
lr: 7e-4
entropy_coef: 0.01
