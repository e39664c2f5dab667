eval:
  id: EvalCallback
  args:
    eval_freq: 10_000
    n_eval_episodes: 5
    max_steps: 100_000  # of one episode
    eval_env: null
    deterministic: true
    asynchronous: true
    render: false
    log_path: null
    best_model_save_path: null
    callbacks_on_new_best: null
    callbacks_after_eval: null
    stop_logic: OR
    verbose: 1
