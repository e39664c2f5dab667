"""What other trainers, Stable-Baselines3 above all, call our settings and options."""

_EVAL = "callbacks.eval.args.{} (with +callbacks=eval)"

SETTINGS = {
    # Stable-Baselines3's algorithms, and `learn`
    "learning_rate": "algo.lr",
    "n_steps": "algo.rollout",
    "n_epochs": "algo.epochs",
    "ent_coef": "algo.entropy_coef",
    "vf_coef": "algo.value_coef",
    "clip_range": "algo.clip",
    "clip_range_vf": "algo.value_clip",
    "normalize_advantage": "algo.normalize_advantages",
    "rms_prop_eps": "algo.optimizer_eps",
    "use_rms_prop": "algo.optimizer=rmsprop",
    "buffer_size": "algo.replay_size",
    "learning_starts": "algo.replay_start",
    "gradient_steps": "algo.replay_ratio",
    "train_freq": "algo.replay_ratio",
    "tau": "algo.target_tau",
    "target_update_interval": "algo.target_period",
    "exploration_initial_eps": "algo.epsilon",
    "exploration_final_eps": "algo.epsilon",
    "total_timesteps": "total_steps",
    "n_timesteps": "total_steps",
    "tensorboard_log": "callbacks.tensorboard.args.log_dir",
    # Its policies
    "policy": "model",
    "policy_kwargs": "model.hidden, model.activation or model.encoder",
    "net_arch": "model.hidden",
    "activation_fn": "model.activation",
    "features_extractor_class": "model.encoder",
    "features_extractor_kwargs": "model.encoder",
    "features_dim": "model.conv_features",
    "share_features_extractor": "model.shared_encoder",
    "log_std_init": "model.initial_std (which is not a logarithm)",
    "squash_output": "model.distribution=tanh",
    "optimizer_class": "algo.optimizer",
    "optimizer_kwargs": "algo.optimizer",
    "lstm_hidden_size": "model.lstm",
    "n_lstm_layers": "model.lstm",
    # Its environments and callbacks
    "n_envs": "env.num_envs",
    "env_id": "env.id",
    "env_kwargs": "env.kwargs",
    "env_wrapper": "env.wrappers",
    "wrapper_class": "env.wrappers",
    "frame_stack": "env.wrappers (with gymnasium.wrappers.FrameStackObservation)",
    "n_stack": "env.wrappers (with gymnasium.wrappers.FrameStackObservation)",
    "normalize": "model.normalize_observations or model.normalize_returns",
    "norm_obs": "model.normalize_observations",
    "norm_reward": "model.normalize_returns",
    "clip_reward": "algo.reward_clip",
    "eval_freq": _EVAL.format("eval_freq"),
    "n_eval_episodes": _EVAL.format("n_eval_episodes"),
    "save_freq": "callbacks.checkpoint.args.save_freq",
    # CleanRL's
    "num_steps": "algo.rollout",
    "update_epochs": "algo.epochs",
    "num_minibatches": "algo.minibatches",
    "clip_coef": "algo.clip",
    "anneal_lr": "algo.lr_final_scale=0",
    # Others, and `pipeline.train`'s
    "prev_action": "model.previous_action",
    "prev_reward": "model.previous_reward",
    "weight_decay": "algo.optimizer={_target_: torch.optim.AdamW, weight_decay: ...}",
    "envs": "env.num_envs",
    "run_dir": "hydra.run.dir",
}

# Stable-Baselines3 has these, and nothing here does the same.
UNSUPPORTED_SETTINGS = frozenset(
    {
        "action_noise",
        "exploration_fraction",
        "n_critics",
        "optimize_memory_usage",
        "ortho_init",
        "replay_buffer_class",
        "replay_buffer_kwargs",
        "rollout_buffer_class",
        "sde_sample_freq",
        "stats_window_size",
        "use_sde",
    }
)

OPTIONS = {
    "algo": {"ppo": "appo", "recurrentppo": "appo model=lstm", "ppo_lstm": "appo model=lstm"},
    "model": {
        "mlp": "feedforward",
        "cnn": "feedforward",
        "mlppolicy": "feedforward",
        "cnnpolicy": "feedforward",
        "multiinputpolicy": "feedforward",
        "mlplstmpolicy": "lstm",
        "cnnlstmpolicy": "lstm",
        "transformer": "attention",
    },
}

# These algorithms are unsupported, and each has a relative here.
RELATED_OPTIONS = {"algo": {"a2c": "a3c", "dqn": "r2d2", "ddpg": "sac", "td3": "sac"}}
