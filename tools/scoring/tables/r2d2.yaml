# R2D2. Its agents explore throughout training, so it is scored by greedy episodes.
rows:
  - label: CartPole without velocities
    overrides: env=cartpole_novel algo=r2d2
    seeds: [201, 202, 203]
    minutes: 5
    evaluate: 100
  - label: Breakout
    overrides: env=minatar env.id=MinAtar/Breakout-v0 algo=r2d2
    seeds: [101]
    minutes: 15
    evaluate: 100
    published:
      - {score: 10, source: "MinAtar's DQN, 5M frames, read off its plot", second_hand: false}
  - label: SpaceInvaders
    overrides: env=minatar env.id=MinAtar/SpaceInvaders-v0 algo=r2d2
    seeds: [101]
    minutes: 15
    evaluate: 100
    published:
      - {score: 44, source: "MinAtar's DQN, 5M frames, read off its plot", second_hand: false}
