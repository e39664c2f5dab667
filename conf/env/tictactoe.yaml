# @package _global_
# Add callbacks=[selfplay] to train against a pool of past selves. Without it, the learner takes both seats.
env:
  name: tictactoe
  factory: pettingzoo.classic.tictactoe.tictactoe:env
  num_envs: 64
total_steps: 1_000_000
