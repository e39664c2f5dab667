# The tasks and minutes of popgym.yaml, for the other cores and for sb3-contrib's RecurrentPPO.
# A published figure is that of the same kind of core.
rows:
  - label: RepeatPreviousMedium lstm
    overrides: env=popgym env.id=popgym-RepeatPreviousMedium-v0 model=lstm
    seeds: [101]
    minutes: 5
    target: 0.99
  - label: RepeatPreviousMedium gru
    overrides: env=popgym env.id=popgym-RepeatPreviousMedium-v0 model=gru
    seeds: [101]
    minutes: 5
    target: 0.99
    published:
      - {score: -0.315, source: "GRU, POPGym paper", second_hand: true}
  - label: RepeatPreviousMedium attention
    overrides: env=popgym env.id=popgym-RepeatPreviousMedium-v0 model=attention
    seeds: [101]
    minutes: 5
    target: 0.99
  - label: RepeatPreviousMedium feedforward
    overrides: env=popgym env.id=popgym-RepeatPreviousMedium-v0 model=feedforward
    seeds: [101]
    minutes: 5
    target: 0.99
  - label: RepeatPreviousMedium RecurrentPPO
    trainer: recurrent_ppo
    overrides: env.id=popgym-RepeatPreviousMedium-v0
    seeds: [101]
    minutes: 5
    target: 0.99
  - label: RepeatPreviousHard lstm
    overrides: env=popgym env.id=popgym-RepeatPreviousHard-v0 model=lstm
    seeds: [101]
    minutes: 5
    target: 0.99
  - label: RepeatPreviousHard gru
    overrides: env=popgym env.id=popgym-RepeatPreviousHard-v0 model=gru
    seeds: [101]
    minutes: 5
    target: 0.99
    published:
      - {score: -0.428, source: "GRU, POPGym paper", second_hand: true}
  - label: RepeatPreviousHard attention
    overrides: env=popgym env.id=popgym-RepeatPreviousHard-v0 model=attention
    seeds: [101]
    minutes: 5
    target: 0.99
  - label: RepeatPreviousHard feedforward
    overrides: env=popgym env.id=popgym-RepeatPreviousHard-v0 model=feedforward
    seeds: [101]
    minutes: 5
    target: 0.99
    published:
      - {score: -0.48, source: "MLP, S5 paper", second_hand: true}
  - label: RepeatPreviousHard RecurrentPPO
    trainer: recurrent_ppo
    overrides: env.id=popgym-RepeatPreviousHard-v0
    seeds: [101]
    minutes: 5
    target: 0.99
  - label: RepeatFirstMedium lstm
    overrides: env=popgym env.id=popgym-RepeatFirstMedium-v0 model=lstm
    seeds: [101]
    minutes: 5
    target: 0.99
  - label: RepeatFirstMedium gru
    overrides: env=popgym env.id=popgym-RepeatFirstMedium-v0 model=gru
    seeds: [101]
    minutes: 5
    target: 0.99
    published:
      - {score: 1.0, source: "GRU, POPGym paper", second_hand: true}
  - label: RepeatFirstMedium attention
    overrides: env=popgym env.id=popgym-RepeatFirstMedium-v0 model=attention
    seeds: [101]
    minutes: 5
    target: 0.99
  - label: RepeatFirstMedium feedforward
    overrides: env=popgym env.id=popgym-RepeatFirstMedium-v0 model=feedforward
    seeds: [101]
    minutes: 5
    target: 0.99
  - label: RepeatFirstMedium RecurrentPPO
    trainer: recurrent_ppo
    overrides: env.id=popgym-RepeatFirstMedium-v0
    seeds: [101]
    minutes: 5
    target: 0.99
  - label: PositionOnlyCartPoleHard lstm
    overrides: env=popgym env.id=popgym-PositionOnlyCartPoleHard-v0 model=lstm
    seeds: [101]
    minutes: 5
    target: 0.99
  - label: PositionOnlyCartPoleHard gru
    overrides: env=popgym env.id=popgym-PositionOnlyCartPoleHard-v0 model=gru
    seeds: [101]
    minutes: 5
    target: 0.99
    published:
      - {score: 1.0, source: "GRU, POPGym paper", second_hand: true}
  - label: PositionOnlyCartPoleHard attention
    overrides: env=popgym env.id=popgym-PositionOnlyCartPoleHard-v0 model=attention
    seeds: [101]
    minutes: 5
    target: 0.99
  - label: PositionOnlyCartPoleHard feedforward
    overrides: env=popgym env.id=popgym-PositionOnlyCartPoleHard-v0 model=feedforward
    seeds: [101]
    minutes: 5
    target: 0.99
    published:
      - {score: 0.26, source: "MLP, S5 paper", second_hand: true}
  - label: PositionOnlyCartPoleHard RecurrentPPO
    trainer: recurrent_ppo
    overrides: env.id=popgym-PositionOnlyCartPoleHard-v0
    seeds: [101]
    minutes: 5
    target: 0.99
  - label: CountRecallEasy lstm
    overrides: env=popgym env.id=popgym-CountRecallEasy-v0 model=lstm
    seeds: [101]
    minutes: 5
    target: 0.99
    published:
      - {score: 0.509, source: "LSTM, POPGym paper", second_hand: true}
  - label: CountRecallEasy gru
    overrides: env=popgym env.id=popgym-CountRecallEasy-v0 model=gru
    seeds: [101]
    minutes: 5
    target: 0.99
    published:
      - {score: 0.177, source: "GRU, POPGym paper", second_hand: true}
  - label: CountRecallEasy attention
    overrides: env=popgym env.id=popgym-CountRecallEasy-v0 model=attention
    seeds: [101]
    minutes: 5
    target: 0.99
  - label: CountRecallEasy feedforward
    overrides: env=popgym env.id=popgym-CountRecallEasy-v0 model=feedforward
    seeds: [101]
    minutes: 5
    target: 0.99
  - label: CountRecallEasy RecurrentPPO
    trainer: recurrent_ppo
    overrides: env.id=popgym-CountRecallEasy-v0
    seeds: [101]
    minutes: 5
    target: 0.99
    published:
      - {score: 0.509, source: "LSTM, POPGym paper", second_hand: true}
  - label: AutoencodeEasy lstm
    overrides: env=popgym env.id=popgym-AutoencodeEasy-v0 model=lstm
    seeds: [101]
    minutes: 15
    target: 0.99
    published:
      - {score: -0.312, source: "LSTM, POPGym paper", second_hand: true}
  - label: AutoencodeEasy gru
    overrides: env=popgym env.id=popgym-AutoencodeEasy-v0 model=gru
    seeds: [101]
    minutes: 15
    target: 0.99
    published:
      - {score: -0.283, source: "GRU, POPGym paper", second_hand: true}
  - label: AutoencodeEasy attention
    overrides: env=popgym env.id=popgym-AutoencodeEasy-v0 model=attention
    seeds: [101]
    minutes: 15
    target: 0.99
  - label: AutoencodeEasy feedforward
    overrides: env=popgym env.id=popgym-AutoencodeEasy-v0 model=feedforward
    seeds: [101]
    minutes: 15
    target: 0.99
  - label: AutoencodeEasy RecurrentPPO
    trainer: recurrent_ppo
    overrides: env.id=popgym-AutoencodeEasy-v0
    seeds: [101]
    minutes: 15
    target: 0.99
    published:
      - {score: -0.312, source: "LSTM, POPGym paper", second_hand: true}
