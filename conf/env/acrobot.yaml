# @package _global_
env:
  name: acrobot
  id: Acrobot-v1
  num_envs: 64
total_steps: 1_000_000
