# @package _global_
# MiniGrid's grid worlds, seen from the agent. Choose one with env.id. The mission's text is not shown.
defaults:
  - override /model: ssm

env:
  name: minigrid
  id: MiniGrid-MemoryS11-v0
  num_envs: 64
  preset_wrappers:
    - {_target_: pipeline.envs.minigrid.CachedViews}
    - {_target_: pipeline.envs.minigrid.SymbolicView}
total_steps: 10_000_000
