# MiniGrid's memory task, with a memory and without one. The published figures are for a reduced view.
rows:
  - label: MemoryS11 ssm
    overrides: env=minigrid env.id=MiniGrid-MemoryS11-v0 model=ssm
    seeds: [101]
    minutes: 15
    target: 0.95
    published:
      - {score: 0.96, source: "Mamba-2, RLBenchNet", second_hand: true}
      - {score: 0.49, source: "GRU, RLBenchNet", second_hand: true}
  - label: MemoryS11 feedforward
    overrides: env=minigrid env.id=MiniGrid-MemoryS11-v0 model=feedforward
    seeds: [101]
    minutes: 15
    target: 0.95
