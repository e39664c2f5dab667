every_n_steps:
  id: EveryNTimesteps
  args:
    n_steps: 100_000
    stop_logic: OR
    callbacks:
      - id: CheckpointCallback
        args: {save_freq: 1}
