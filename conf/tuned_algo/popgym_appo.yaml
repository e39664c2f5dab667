rollout: 128
batch_size: 2048
epochs: 2
lr: 2e-3
gae_lambda: 0.5
