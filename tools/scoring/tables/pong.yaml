# Pong, until the agent wins as many points as it loses.
rows:
  - label: Pong
    overrides: env=pong
    seeds: [1, 2, 3]
    minutes: 15
    target: 0
