"""The keys of `algo` that only some of the shipped algorithms use."""

ON_POLICY_SETTINGS = (
    *("epochs", "returns", "gae_lambda", "vtrace_rho", "vtrace_c", "clip", "normalize_advantages", "value_coef"),
    *("entropy_coef", "entropy_final_scale", "loss_reduction", "target_kl", "value_clip"),
)
REPLAY_SETTINGS = (
    *("replay_size", "replay_ratio", "replay_start", "burn_in", "n_step", "target_period", "target_tau"),
    *("priority_exponent", "importance_exponent"),
)
R2D2_SETTINGS = "epsilon", "epsilon_exponent"
SAC_SETTINGS = "initial_temperature", "target_entropy"
