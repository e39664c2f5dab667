# @package _global_
env:
  name: lunarlander
  id: LunarLander-v3
  num_envs: 64
total_steps: 2_000_000
