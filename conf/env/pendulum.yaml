# @package _global_
env:
  name: pendulum
  id: Pendulum-v1
  num_envs: 32
total_steps: 500_000
