rollout: 16
batch_size: 256
epochs: 2
lr: 7e-4
gamma: 0.97
gae_lambda: 0.85
entropy_coef: 0.02
normalize_advantages: false  # many batches hold no reward, and their noise would be scaled up
