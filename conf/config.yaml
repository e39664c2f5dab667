# The defaults of every setting are in pipeline/config/schema.py. `pipeline train --cfg job` prints the result.
defaults:
  - pipeline_defaults
  - model: feedforward
  - algo: appo
  - env: cartpole
  # A preset's tuning depends on the choices above, so that it never undoes one made on the command line.
  - optional tuned_model@model: ${env}_${model}
  - optional tuned_algo@algo: ${env}_${algo}
  - callbacks: [checkpoint, progress, tensorboard]
  - snapshots: never
  - override hydra/job_logging: pipeline
  - override hydra/help: pipeline
  - _self_

hydra:
  job:
    name: train
  run:
    dir: runs/${env.name}/${pipeline.slurm_job_or:${now:%Y-%m-%d_%H-%M-%S}_${pipeline.unique:}}
  sweep:
    dir: sweeps/${pipeline.slurm_job_or:${now:%Y-%m-%d_%H-%M-%S}_${pipeline.unique:}}
    subdir: ${pipeline.job_folder:}
  # Hydra would write here before the job could lock the folder, or refuse it.
  output_subdir: null
