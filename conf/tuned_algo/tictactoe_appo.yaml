rollout: 4
batch_size: 512
minibatches: 2
gamma: 0.99
gae_lambda: 0.5
lr: 3e-3
lr_final_scale: 0.0
# High, so that both sides keep straying into positions that good play never reaches.
entropy_coef: 0.4
entropy_final_scale: 0.4
