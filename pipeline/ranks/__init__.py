"""Several pipelines, started by torchrun or srun, that train one model."""
