# @package _global_
# ALE's own vector environment, which does the usual preprocessing in C++. Pick a game with env.id.
env:
  name: atari
  id: ALE/Pong-v5
  vector: true
  kwargs:
    img_height: 84
    img_width: 84
    grayscale: true
    frameskip: 4
    stack_num: 4
    repeat_action_probability: 0.25
    reward_clipping: false  # algo.reward_clip does it for learning, so that logged returns are the game's
    num_threads: 1  # the actors are the parallelism
total_steps: 10_000_000
