shared_encoder: false
