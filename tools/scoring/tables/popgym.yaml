# Six memory tasks of POPGym, beside the best published figure and the GRU's. docs/results.md has both protocols.
rows:
  - label: RepeatPreviousMedium
    overrides: env=popgym env.id=popgym-RepeatPreviousMedium-v0 model=ssm
    seeds: [101, 102, 103]
    minutes: 5
    target: 0.99
    published:
      - {score: 0.789, source: "LMU, POPGym paper", second_hand: true}
      - {score: -0.315, source: "GRU, POPGym paper", second_hand: true}
  - label: RepeatPreviousHard
    overrides: env=popgym env.id=popgym-RepeatPreviousHard-v0 model=ssm
    seeds: [101, 102, 103]
    minutes: 5
    target: 0.99
    published:
      - {score: 0.91, source: "S5, S5 paper", second_hand: true}
      - {score: -0.428, source: "GRU, POPGym paper", second_hand: true}
  - label: RepeatFirstMedium
    overrides: env=popgym env.id=popgym-RepeatFirstMedium-v0 model=ssm
    seeds: [101, 102, 103]
    minutes: 5
    target: 0.99
    published:
      - {score: 1.0, source: "GRU, POPGym paper", second_hand: true}
  - label: PositionOnlyCartPoleHard
    overrides: env=popgym env.id=popgym-PositionOnlyCartPoleHard-v0 model=ssm
    seeds: [101, 102, 103]
    minutes: 5
    target: 0.99
    published:
      - {score: 1.0, source: "GRU, POPGym paper", second_hand: true}
  - label: CountRecallEasy
    overrides: env=popgym env.id=popgym-CountRecallEasy-v0 model=ssm
    seeds: [101, 102, 103]
    minutes: 5
    target: 0.99
    published:
      - {score: 0.509, source: "LSTM, POPGym paper", second_hand: true}
      - {score: 0.177, source: "GRU, POPGym paper", second_hand: true}
  - label: AutoencodeEasy
    overrides: env=popgym env.id=popgym-AutoencodeEasy-v0 model=attention
    seeds: [101, 102, 103]
    minutes: 15
    target: 0.99
    published:
      - {score: 0.495, source: "SHM, SHM paper", second_hand: true}
      - {score: -0.283, source: "GRU, POPGym paper", second_hand: true}
