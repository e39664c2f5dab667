# @package _global_
# MinAtar's small Atari games, with all six actions and sticky ones. Choose one with env.id.
env:
  name: minatar
  id: MinAtar/Breakout-v0
  num_envs: 128
  preset_wrappers:
    - {_target_: pipeline.envs.minatar.ForgetLastAction}
model:
  conv_features: 128
  normalize_observations: false  # they are flags
total_steps: 5_000_000
