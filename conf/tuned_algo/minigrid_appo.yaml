rollout: 64
batch_size: 2048
epochs: 2
lr: 1e-3
lr_final_scale: 1.0
gamma: 0.995
gae_lambda: 0.9
entropy_coef: 0.03
