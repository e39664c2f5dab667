# @package _global_
# Add callbacks=[selfplay] to train against a pool of past selves. Without it, the learner takes both seats.
env:
  name: tictactoe
  factory: pettingzoo.classic.tictactoe.tictactoe:raw_env  # a third of the cost of `env`, whose checks the masks make needless
  num_envs: 256
total_steps: 800_000
