# Select it beside eval.
stop_on_plateau:
  id: StopTrainingOnNoModelImprovement
  args:
    max_no_improvement_evals: 10
    min_evals: 0
