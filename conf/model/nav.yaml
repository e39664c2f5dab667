# The navigation agent of Mirowski et al. (2017), without loop closure.
convolutions: small
conv_features: 256
hidden: []  # the velocity goes straight to the last LSTM
lstm: [64, 256]
core: nav
targets: [depth]
auxiliary:
  depth:
    _target_: pipeline.models.depth.DepthHeads
    weight: 1.0
    key: depth
    bins: 8
