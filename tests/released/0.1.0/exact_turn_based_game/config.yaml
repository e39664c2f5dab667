env:
  name: gym
  id: null
  library: gymnasium
  factory: tests.released.worlds:Nim
  kwargs: {}
  vector: false
  num_envs: null
  preset_wrappers: []
  wrappers: []
  log_keys: []
model:
  hidden:
  - 4
  activation: tanh
  convolutions: nature
  conv_features: 4
  lstm:
  - 3
  core: stack
  shared_encoder: true
  encoder: null
  targets: []
  auxiliary: {}
  normalize_observations: true
  normalize_pixels: false
  normalize_returns: true
  initial_std: 1.0
algo:
  rollout: 8
  batch_size: 16
  minibatches: 1
  epochs: 1
  gamma: 0.99
  returns: gae
  gae_lambda: 0.95
  vtrace_rho: 1.0
  vtrace_c: 1.0
  clip: 0.2
  normalize_advantages: true
  value_coef: 0.5
  entropy_coef: 0.003
  loss_reduction: mean
  reward_clip: null
  optimizer: adam
  lr: 0.01
  optimizer_eps: 1.0e-05
  rmsprop_decay: 0.99
  max_grad_norm: 1.0
  schedule: linear
  schedule_steps: 256
  lr_final_scale: 0.1
  entropy_final_scale: 1.0
topology:
  actors: 1
  envs_per_actor: 2
  predictors: null
  predictor_device: null
  max_batch: null
  learner_threads: null
  inline: true
  autotune: false
  distributed: true
recovery:
  max_restarts: 10
  timeout_seconds: 300.0
  checkpoint_seconds: 120.0
snapshots:
  interval: null
  envs: 1
  max_megabytes: 100.0
callbacks: {}
total_steps: 64
max_seconds: null
target_return: null
seed: 0
deterministic: true
device: cpu
bf16: true
init_from: null
