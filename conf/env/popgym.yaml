# @package _global_
# POPGym's tasks of memory. Choose one with env.id; all of them share the same settings.
defaults:
  - override /model: ssm

env:
  name: popgym
  id: popgym-RepeatPreviousMedium-v0
  num_envs: 64
total_steps: 4_000_000
