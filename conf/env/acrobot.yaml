# @package _global_
env:
  name: acrobot
  id: Acrobot-v1
  num_envs: 32
total_steps: 500_000
