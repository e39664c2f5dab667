env:
  name: cartpole
  id: CartPole-v1
  factory: null
  kwargs: {}
  vector: false
  num_envs: 64
  preset_wrappers: []
  wrappers: []
  log_keys: []
model:
  hidden:
  - 4
  activation: tanh
  conv_features: 512
  lstm:
  - 4
  shared_encoder: true
  encoder: null
  normalize_observations: true
  normalize_returns: true
  initial_std: 1.0
algo:
  rollout: 8
  batch_size: 64
  minibatches: 1
  epochs: 3
  gamma: 0.999
  returns: gae
  gae_lambda: 0.97
  vtrace_rho: 1.0
  vtrace_c: 1.0
  clip: 0.1
  normalize_advantages: true
  value_coef: 0.5
  entropy_coef: 0.0
  loss_reduction: mean
  reward_clip: null
  optimizer: adam
  lr: 0.003
  optimizer_eps: 1.0e-05
  rmsprop_decay: 0.99
  max_grad_norm: 1.0
  schedule: linear
  schedule_steps: null
  lr_final_scale: 0.0
  entropy_final_scale: 1.0
topology:
  actors: null
  envs_per_actor: 4
  predictors: null
  max_batch: null
  learner_threads: null
  inline: true
  autotune: false
recovery:
  max_restarts: 0
  timeout_seconds: null
snapshots:
  interval: null
  envs: 1
  max_megabytes: 100.0
callbacks:
  eval:
    id: EvalCallback
    args:
      eval_freq: 200
      n_eval_episodes: 2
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
total_steps: 400
max_seconds: null
target_return: null
seed: 0
deterministic: false
device: auto
bf16: true
init_from: null
