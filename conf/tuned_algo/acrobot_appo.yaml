# Every step pays the same until the goal is first met, so the policy must stay random for long enough to meet it.
entropy_coef: 0.02
lr: 2e-3
epochs: 3
