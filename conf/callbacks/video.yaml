video:
  id: VideoCallback
  args:
    video_freq: 100_000
    max_steps: 500  # of the episode
    deterministic: true
