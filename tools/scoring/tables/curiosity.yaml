# PPO with the curiosity head, and the same without it.
rows:
  - label: MountainCar with curiosity
    overrides: env=mountaincar
    seeds: [101, 102, 103]
    minutes: 3
    evaluate: 100
  - label: MountainCar without
    overrides: env=mountaincar model.auxiliary.curiosity=null
    seeds: [101, 102, 103]
    minutes: 3
    evaluate: 100
    published:
      - {score: -200, source: "CleanRL's PPO", second_hand: false}
