# @package _global_
# CartPole with both velocities hidden, which only an agent with memory can balance.
defaults:
  - override /model: lstm

env:
  name: cartpole_novel
  id: CartPole-v1
  num_envs: 32
  preset_wrappers:
    - {_target_: pipeline.envs.wrappers.KeepElements, indices: [0, 2]}
total_steps: 500_000
