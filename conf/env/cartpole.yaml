# @package _global_
env:
  name: cartpole
  id: CartPole-v1
  num_envs: 64
total_steps: 400_000
