# The percentage of trains that arrive in 100 episodes that training never draws. docs/results.md has the command.
rows:
  - label: Flatland
    overrides: env=flatland
    seeds: [101, 102, 103]
    minutes: 15
    judge: scoring.flatland:judge
