gamma: 0.95
lr: 2e-3
lr_final_scale: 0.0
batch_size: 512
entropy_coef: 0.0
