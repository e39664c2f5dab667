# GA3C (Babaeizadeh et al., 2017): n-step returns, a loss summed over steps, and TensorFlow's RMSProp.
returns: nstep
clip: null
normalize_advantages: false
loss_reduction: sum
optimizer: rmsprop
optimizer_eps: 0.1
lr: 5e-4
max_grad_norm: 40
batch_size: 256
epochs: 1
