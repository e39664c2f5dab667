# Pong, until the agent wins as many points as it loses.
rows:
  - label: Pong
    overrides: env=atari
    seeds: [1]
    minutes: 60
    target: 0
