convolutions: small
conv_features: 256
normalize_pixels: true
