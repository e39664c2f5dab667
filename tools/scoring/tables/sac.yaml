# SAC, with a memory and without.
rows:
  - label: Pendulum without its velocity
    overrides: env=pendulum_novel algo=sac
    seeds: [101, 102, 103]
    minutes: 5
    target: -180
    published:
      - {score: -218, source: "RL Zoo's RecurrentPPO, one greedy seed", second_hand: false}
  - label: HalfCheetah
    overrides: env=mujoco env.id=HalfCheetah-v5 algo=sac total_steps=null
    seeds: [102]
    minutes: 30
    target: 9700
    published:
      - {score: 9635, source: "CleanRL's SAC, v4, 1M steps", second_hand: false}
  - label: Walker2d
    overrides: env=mujoco env.id=Walker2d-v5 algo=sac total_steps=null
    seeds: [102]
    minutes: 30
    target: 3700
    published:
      - {score: 3591, source: "CleanRL's SAC, v4, 1M steps", second_hand: false}
