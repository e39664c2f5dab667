# @package _global_
# Soft actor-critic (Haarnoja et al., 2018), for continuous actions.
algo:
  _target_: pipeline.algorithms.sac.SAC
  rollout: 16
  batch_size: 256
  lr: 2e-3
  optimizer_eps: 1e-8
  max_grad_norm: null
  replay_size: 1_000_000
  replay_ratio: 32
  target_tau: 0.01
  burn_in: 4
  initial_temperature: 0.2
model:
  hidden: [128, 128]
  activation: relu
  critic_hidden: [128, 128]
  distribution: tanh
  state_dependent_std: true
