# @package _global_
# Pendulum with its velocity hidden, which only an agent with memory can swing up and hold.
defaults:
  - override /model: lstm

env:
  name: pendulum_novel
  id: Pendulum-v1
  num_envs: 16
  preset_wrappers:
    - {_target_: pipeline.envs.wrappers.KeepElements, indices: [0, 1]}
total_steps: 200_000
