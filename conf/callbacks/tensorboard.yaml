tensorboard:
  id: TensorBoardCallback
  args:
    log_dir: null
