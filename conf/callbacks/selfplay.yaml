selfplay:
  id: SelfplayCallback
  args:
    save_freq: 20_000
    max_opponents: 20
    sample_strategy: HardOpponent
    opponent_pool_path: null
    clear_past_opponents: false
    name_prefix: opponent
    verbose: 0
