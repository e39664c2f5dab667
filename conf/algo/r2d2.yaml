# R2D2 (Kapturowski et al., 2019): Q-learning from prioritised replay, for discrete actions.
_target_: pipeline.algorithms.r2d2.R2D2
rollout: 16
batch_size: 256
lr: 5e-4
max_grad_norm: 10
replay_size: 200_000
replay_ratio: 4
burn_in: 8
n_step: 5
target_period: 100
target_tau: 1.0
priority_exponent: 0.9
