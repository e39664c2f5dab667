# Games of several agents. MPE's published figures are converted to one agent's return, and only roughly.
rows:
  - label: simple_spread central
    overrides: env=mpe env.roles=per_agent model.critic=central total_steps=3e6
    seeds: [101]
    minutes: 20
    published:
      - {score: -9.8, source: "EPyMARL's MAPPO, 20M steps", second_hand: true}
  - label: simple_spread own
    overrides: env=mpe env.roles=per_agent total_steps=3e6
    seeds: [101]
    minutes: 20
    published:
      - {score: -9.8, source: "EPyMARL's IPPO, 20M steps", second_hand: true}
  - label: simple_speaker_listener
    overrides: env=mpe env.factory=mpe2.simple_speaker_listener_v4:parallel_env model.critic=central
    seeds: [101, 102, 103]
    minutes: 5
    published:
      - {score: -16.3, source: "MARLlib's MAPPO, 20M steps", second_hand: false}
  - label: simple_tag
    # The pools span the whole run, so that neither side forgets how to play against a weak opponent.
    overrides: >-
      env=mpe env.factory=mpe2.simple_tag_v4:parallel_env model.critic=central total_steps=null
      algo.gamma=0.95 algo.gae_lambda=0.9 algo.batch_size=1024 algo.lr=1e-3 algo.entropy_coef=0.02
      callbacks=[selfplay,checkpoint,progress] callbacks.checkpoint.args.save_freq=50000
      callbacks.selfplay.args.save_freq=100000 callbacks.selfplay.args.sample_strategy=RandomOpponent
    seeds: [102]
    minutes: 10
    judge: scoring.cross_play:judge
  - label: connect_four
    overrides: env=connect_four total_steps=null
    seeds: [103]
    minutes: 30
    judge: scoring.connect_four:judge
