# The presets of the small control tasks, each until its target.
rows:
  - label: CartPole IMPALA
    overrides: env=cartpole algo=impala
    seeds: [1, 2, 3]
    minutes: 5
    target: 475
  - label: CartPole A3C
    overrides: env=cartpole algo=a3c
    seeds: [1, 2, 3]
    minutes: 5
    target: 475
  - label: CartPole without velocities or memory
    overrides: env=cartpole_novel model=feedforward
    seeds: [1, 2, 3]
    minutes: 5
    target: 475
  - label: Acrobot
    overrides: env=acrobot
    seeds: [1, 2, 3]
    minutes: 5
    target: -100
  - label: Pendulum
    overrides: env=pendulum
    seeds: [1, 2, 3]
    minutes: 5
    target: -200
  - label: LunarLander
    overrides: env=lunarlander
    seeds: [1, 2, 3]
    minutes: 5
    target: 200
  - label: CartPole vector
    overrides: env=gym env.id=CartPole-v1 env.vector=true
    seeds: [1, 2, 3]
    minutes: 5
    target: 475
