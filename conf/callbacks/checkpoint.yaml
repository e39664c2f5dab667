checkpoint:
  id: CheckpointCallback
  args:
    save_freq: 250_000
    save_path: null
    name_prefix: rl_model
    keep_last: null
    verbose: 0
