# @package _global_
# Add callbacks=[selfplay] to train against a pool of past selves. Without it, the learner takes both seats.
env:
  name: connect_four
  factory: pettingzoo.classic.connect_four.connect_four:raw_env  # it is quicker than `env`, and an illegal move is an error
  num_envs: 256
total_steps: 2_000_000
