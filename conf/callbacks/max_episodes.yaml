max_episodes:
  id: StopTrainingOnMaxEpisodes
  args:
    max_episodes: 10_000
