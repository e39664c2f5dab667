memory:
  _target_: pipeline.models.cores.attention.AttentionStack
  widths: [256]
  window: 64
  heads: 4
