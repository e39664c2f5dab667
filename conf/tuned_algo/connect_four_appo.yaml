rollout: 8
minibatches: 2
epochs: 3
gamma: 0.97
gae_lambda: 0.7
lr_final_scale: 0.0
# High, so that both sides keep straying into positions that good play never reaches.
entropy_coef: 0.12
entropy_final_scale: 0.3
