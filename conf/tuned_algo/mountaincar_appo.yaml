batch_size: 512
gae_lambda: 0.98
lr: 2e-3
lr_final_scale: 0.0
entropy_coef: 0.02
entropy_final_scale: 0.0
