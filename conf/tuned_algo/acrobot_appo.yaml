lr: 2e-3
entropy_coef: 0.0
