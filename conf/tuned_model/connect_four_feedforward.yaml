hidden: [32]  # for the action mask alone, since the board gets convolutions
activation: relu
shared_encoder: true
conv_features: 256
normalize_observations: false  # they are flags
