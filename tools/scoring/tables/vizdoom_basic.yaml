# The navigation agent in ViZDoom's simplest scenario, until its target.
rows:
  - label: The preset
    overrides: env=vizdoom env.kwargs.scenario=basic
    seeds: [0, 1]
    minutes: 15
    target: 70
  - label: Skip 10
    overrides: env=vizdoom env.kwargs.scenario=basic env.kwargs.frame_skip=10
    seeds: [0]
    minutes: 15
    target: 70
  - label: Skip 10 with a short horizon
    overrides: env=vizdoom env.kwargs.scenario=basic env.kwargs.frame_skip=10 algo.gamma=0.9 algo.gae_lambda=0.7
    seeds: [0]
    minutes: 15
    target: 70
