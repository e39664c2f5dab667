progress:
  id: ProgressBarCallback
