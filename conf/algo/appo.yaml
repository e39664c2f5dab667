# Asynchronous PPO: the clipped objective, with GAE or, by algo.returns=vtrace, V-trace.
returns: gae
clip: 0.2
optimizer: adam
batch_size: 1024
epochs: 4
lr_final_scale: 0.1
