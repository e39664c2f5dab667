memory:
  _target_: pipeline.models.cores.ssm.SSMStack
  widths: [256]
