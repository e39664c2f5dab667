replay_start: 10_000
