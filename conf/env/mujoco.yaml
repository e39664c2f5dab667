# @package _global_
env:
  name: mujoco
  id: HalfCheetah-v5
  num_envs: 32
total_steps: 10_000_000
