gamma: 0.995
lr: 2e-3
lr_final_scale: 0.0
epochs: 4
entropy_coef: 0.0
