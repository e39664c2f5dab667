# @package _global_
# ViZDoom, with velocity and depth labels. docs/navigation.md explains the settings.
defaults:
  - override /model: nav

env:
  name: vizdoom
  factory: pipeline.envs.vizdoom:make
  num_envs: 16
  kwargs:
    scenario: null  # my_way_home. Hydra lets a null be set both with and without a leading +
    frame_skip: 4
    depth_edges: null  # chosen by the scenario
model:
  targets: [depth]  # so that no model sees it
total_steps: 2_000_000
