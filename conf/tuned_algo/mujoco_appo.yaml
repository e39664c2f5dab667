rollout: 64
# Small batches, since the scores at a given step depend most on the number of gradient steps.
batch_size: 256
minibatches: 8
epochs: 5
gamma: 0.993
gae_lambda: 0.94
# A batch has four sequences. Standardising so few would shrink the advantages of just those in which the robot falls.
normalize_advantages: false
lr: 6e-4
optimizer_eps: 1e-7
lr_final_scale: 0.0
entropy_coef: 0.0
