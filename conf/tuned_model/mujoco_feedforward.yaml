shared_encoder: false
initial_std: 0.5  # with less, Hopper can settle for standing still; with more, Ant pays too much for its noise
