rollout: 16
batch_size: 512
lr: 2e-3
entropy_coef: 0.01
entropy_final_scale: 0.0
