shared_encoder: false
initial_std: 0.4
