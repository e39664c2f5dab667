gamma: 0.999
gae_lambda: 0.97
lr: 3e-3
lr_final_scale: 0.0
clip: 0.1
epochs: 3
entropy_coef: 0.0
