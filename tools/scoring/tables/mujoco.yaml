# PPO on MuJoCo, for a million steps and for five minutes.
rows:
  - label: Hopper 1M
    overrides: env=mujoco env.id=Hopper-v5 total_steps=1e6
    seeds: [301, 302, 303]
    minutes: 15
    published:
      - {score: 2383, source: "CleanRL's PPO, v4, 1M steps", second_hand: false}
  - label: Walker2d 1M
    overrides: env=mujoco env.id=Walker2d-v5 total_steps=1e6
    seeds: [301, 302, 303]
    minutes: 15
    published:
      - {score: 2288, source: "CleanRL's PPO, v4, 1M steps", second_hand: false}
  - label: Ant 1M
    overrides: env=mujoco env.id=Ant-v5 total_steps=1e6
    seeds: [301, 302, 303]
    minutes: 15
    published:
      - {score: 1327, source: "RL Zoo's PPO, v3, 1M steps, one greedy seed", second_hand: false}
  - label: HalfCheetah 5 minutes
    overrides: env=mujoco env.id=HalfCheetah-v5 total_steps=null
    seeds: [301, 302, 303]
    minutes: 5
    target: 5900
    published:
      - {score: 5819, source: "RL Zoo's PPO, v3, 1M steps, one greedy seed", second_hand: false}
  - label: Walker2d 5 minutes
    overrides: env=mujoco env.id=Walker2d-v5 total_steps=null
    seeds: [301]
    minutes: 5
    target: 3500
    published:
      - {score: 3479, source: "RL Zoo's PPO, v3, 1M steps, one greedy seed", second_hand: false}
