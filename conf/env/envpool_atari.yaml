# @package _global_
# env=atari on EnvPool: the same preprocessing and the same tuning. Pick a game with env.id, without ALE/.
env:
  name: envpool_atari
  library: envpool
  id: Pong-v5
  kwargs:
    img_height: 84
    img_width: 84
    gray_scale: true
    frame_skip: 4
    stack_num: 4
    repeat_action_probability: 0.25
total_steps: 10_000_000
