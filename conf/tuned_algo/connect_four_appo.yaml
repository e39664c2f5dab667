rollout: 8
batch_size: 512
minibatches: 4
epochs: 2
lr: 2e-3
gamma: 0.97
gae_lambda: 0.7
lr_final_scale: 0.0
# High, so that both sides keep straying into positions that good play never reaches.
entropy_coef: 0.1
entropy_final_scale: 0.3
