memory:
  _target_: pipeline.models.cores.gru.GRUStack
  widths: [256]
