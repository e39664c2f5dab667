gamma: 0.98
target_tau: 0.02
