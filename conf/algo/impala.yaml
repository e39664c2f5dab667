# IMPALA (Espeholt et al., 2018): one pass of the plain policy gradient, corrected for lag by V-trace.
returns: vtrace
gae_lambda: 1.0
clip: null
batch_size: 512
epochs: 1
