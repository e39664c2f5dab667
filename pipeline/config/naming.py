"""Names that submitit jobs queued by release 0.1.0 unpickle. New code uses `pipeline.config.hydra.naming`."""

from pipeline.config.hydra.naming import job_folder, slurm_job_or

_job_folder = job_folder
_slurm_job_or = slurm_job_or
