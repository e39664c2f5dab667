# @package _global_
# simple_spread: three agents must cover three landmarks without colliding.
env:
  name: mpe
  factory: mpe2.simple_spread.simple_spread:parallel_env
  num_envs: 32
total_steps: 600_000
