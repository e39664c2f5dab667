# One Atari game and one MuJoCo task, each until its target.
rows:
  - label: Pong
    overrides: env=atari
    seeds: [1]
    minutes: 60
    target: 0
  - label: HalfCheetah
    overrides: env=mujoco
    seeds: [1, 2, 3]
    minutes: 10
    target: 4000
    published:
      - {score: 1442.64, source: "CleanRL's PPO, v4, 1M steps", second_hand: false}
