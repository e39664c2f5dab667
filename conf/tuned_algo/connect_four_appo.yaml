rollout: 8
batch_size: 512
minibatches: 4
epochs: 2
lr: 2e-3
gamma: 0.97
gae_lambda: 0.7
lr_final_scale: 0.0
# With less, the games grow alike. With more, blunders end them before the board fills, and endgames go unlearnt.
entropy_coef: 0.09
entropy_final_scale: 0.4
