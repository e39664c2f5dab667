# Select it beside eval, and give the threshold.
stop_on_reward:
  id: StopTrainingOnRewardThreshold
  args:
    reward_threshold: ???
