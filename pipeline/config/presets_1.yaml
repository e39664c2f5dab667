# Edition 1 of the presets, by group and option. Runs that began with it resume with it, so it never changes.
env:
  acrobot: {env: {name: acrobot, id: Acrobot-v1, num_envs: 64}, total_steps: 1000000}
  atari: {env: {name: atari, id: ALE/Pong-v5, vector: true, kwargs: {img_height: 84, img_width: 84,
          grayscale: true, frameskip: 4, stack_num: 4, repeat_action_probability: 0.25,
          reward_clipping: false, num_threads: 1}}, total_steps: 10000000}
  cartpole: {env: {name: cartpole, id: CartPole-v1, num_envs: 64}, total_steps: 400000}
  cartpole_novel: {defaults: [{override /model: lstm}], env: {name: cartpole_novel, id: CartPole-v1,
        num_envs: 32, preset_wrappers: [{_target_: pipeline.envs.wrappers.KeepElements,
            indices: [0, 2]}]}, total_steps: 500000}
  connect_four: {env: {name: connect_four, factory: 'pettingzoo.classic.connect_four.connect_four:env',
        num_envs: 256}, total_steps: 2000000}
  flatland: {env: {name: flatland, factory: 'pipeline.envs.flatland:make_flatland', num_envs: 16,
        log_keys: [arrived, deadlocked], kwargs: {trains: 3, width: 25, height: 25, cities: 2,
          rails_between_cities: 2, rail_pairs_in_city: 2, speeds: [1.0], malfunction_rate: 0.0,
          malfunction_steps: [20, 50], depth: 2, prediction_steps: 0, shaped: true}},
      total_steps: 80000}
  gym: {env: {name: gym}}
  lunarlander: {env: {name: lunarlander, id: LunarLander-v3, num_envs: 64}, total_steps: 2000000}
  mpe: {env: {name: mpe, factory: 'mpe2.simple_spread.simple_spread:parallel_env', num_envs: 32},
      total_steps: 600000}
  mujoco: {env: {name: mujoco, id: HalfCheetah-v5, num_envs: 64}, total_steps: 10000000}
  pendulum: {env: {name: pendulum, id: Pendulum-v1, num_envs: 32}, total_steps: 500000}
  tictactoe: {env: {name: tictactoe, factory: 'pettingzoo.classic.tictactoe.tictactoe:raw_env',
        num_envs: 256}, total_steps: 800000}
  vizdoom: {defaults: [{override /model: nav}], env: {name: vizdoom, factory: 'pipeline.envs.vizdoom:make',
        num_envs: 16, kwargs: {scenario: null, frame_skip: 4, depth_edges: null}}, model: {
        targets: [depth]}, total_steps: 2000000}
model:
  feedforward: {lstm: []}
  lstm: {lstm: [256]}
  nav: {convolutions: small, conv_features: 256, hidden: [], lstm: [64, 256], core: nav,
      targets: [depth], auxiliary: {depth: {_target_: pipeline.models.depth.DepthHeads,
          weight: 1.0, key: depth, bins: 8}}}
algo:
  a3c: {returns: nstep, clip: null, normalize_advantages: false, loss_reduction: sum, optimizer: rmsprop,
      optimizer_eps: 0.1, lr: 0.0005, max_grad_norm: 40, batch_size: 256, epochs: 1}
  appo: {returns: gae, clip: 0.2, optimizer: adam, batch_size: 1024, epochs: 4, lr_final_scale: 0.1}
  impala: {returns: vtrace, gae_lambda: 1.0, clip: null, batch_size: 512, epochs: 1}
tuned_model:
  cartpole_novel_lstm: {hidden: [64], lstm: [64]}
  connect_four_feedforward: {hidden: [256, 256], activation: relu}
  flatland_feedforward: {normalize_observations: false}
  flatland_lstm: {normalize_observations: false}
  lunarlander_feedforward: {shared_encoder: false}
  mpe_feedforward: {hidden: [128, 128]}
  mujoco_feedforward: {shared_encoder: false, initial_std: 0.6}
  pendulum_feedforward: {shared_encoder: false}
  tictactoe_feedforward: {hidden: [128, 128], activation: relu}
tuned_algo:
  acrobot_appo: {entropy_coef: 0.02, lr: 0.002, epochs: 3}
  atari_a3c: {reward_clip: 1.0, entropy_coef: 0.01, lr: 0.0005}
  atari_appo: {reward_clip: 1.0, entropy_coef: 0.01, lr: 0.0005, batch_size: 256, epochs: 2, clip: 0.1,
      max_grad_norm: 0.5}
  atari_impala: {reward_clip: 1.0, entropy_coef: 0.01, lr: 0.0005}
  cartpole_appo: {gamma: 0.999, gae_lambda: 0.97, lr: 0.003, lr_final_scale: 0.0, clip: 0.1, epochs: 3,
      entropy_coef: 0.0}
  cartpole_novel_appo: {gamma: 0.995, lr: 0.002, lr_final_scale: 0.0, epochs: 4, entropy_coef: 0.0}
  connect_four_appo: {rollout: 8, minibatches: 2, gamma: 0.97, gae_lambda: 0.8, lr_final_scale: 0.0, entropy_coef: 0.05}
  flatland_appo: {rollout: 16, batch_size: 512, lr: 0.002, entropy_coef: 0.01, entropy_final_scale: 0.0}
  lunarlander_appo: {rollout: 64, gamma: 0.995, gae_lambda: 0.98, lr: 0.002, entropy_coef: 0.01, entropy_final_scale: 0.0}
  mpe_appo: {gamma: 0.9, lr: 0.002, lr_final_scale: 0.0, entropy_coef: 0.01, entropy_final_scale: 0.0}
  mujoco_appo: {rollout: 64, minibatches: 4, epochs: 4, lr: 0.001, lr_final_scale: 0.0, entropy_coef: 0.0}
  pendulum_appo: {gamma: 0.95, lr: 0.002, lr_final_scale: 0.0, batch_size: 512, entropy_coef: 0.0}
  tictactoe_appo: {rollout: 4, batch_size: 512, minibatches: 2, gamma: 0.99, gae_lambda: 0.5, lr: 0.003,
      lr_final_scale: 0.0, entropy_coef: 0.4, entropy_final_scale: 0.4}
  vizdoom_appo: {rollout: 16, batch_size: 256, epochs: 2, lr: 0.0007, gamma: 0.97, gae_lambda: 0.85,
      entropy_coef: 0.02, normalize_advantages: false}
