# @package _global_
# The game of env=atari, with frames of half the side and a small network, which a CPU trains much sooner.
env:
  name: pong
  id: ALE/Pong-v5
  vector: true
  num_envs: 32
  kwargs:
    img_height: 42
    img_width: 42
    grayscale: true
    frameskip: 4
    stack_num: 4
    repeat_action_probability: 0.25
    reward_clipping: false
    num_threads: 2
total_steps: 2_000_000
