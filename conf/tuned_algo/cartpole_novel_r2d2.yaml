lr: 1e-3
lr_final_scale: 0.0  # at a constant rate, the greedy policy is now and then poor for a while
