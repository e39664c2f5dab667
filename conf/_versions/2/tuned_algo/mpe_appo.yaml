gamma: 0.9
lr: 2e-3
lr_final_scale: 0.0
entropy_coef: 0.01
entropy_final_scale: 0.0
