# The general-purpose settings, with no tuning for the task.
rows:
  - label: CartPole
    overrides: env=gym env.id=CartPole-v1 total_steps=4e5
    seeds: [1]
    minutes: 5
    target: 475
  - label: Acrobot
    overrides: env=gym env.id=Acrobot-v1 total_steps=4e5
    seeds: [1]
    minutes: 5
    target: -100
  - label: Pendulum
    overrides: env=gym env.id=Pendulum-v1 total_steps=4e5
    seeds: [1]
    minutes: 5
    target: -250
  - label: FrozenLake
    overrides: env=gym env.id=FrozenLake-v1 total_steps=4e5
    seeds: [1]
    minutes: 5
    target: 0.65
  - label: InvertedPendulum
    overrides: env=gym env.id=InvertedPendulum-v5 total_steps=4e5
    seeds: [1]
    minutes: 5
    target: 900
  - label: RepeatPreviousEasy
    overrides: env=gym env.id=popgym:popgym-RepeatPreviousEasy-v0 model=lstm
    seeds: [1]
    minutes: 5
    target: 0.95
