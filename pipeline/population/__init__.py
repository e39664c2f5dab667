"""Population-based training (Jaderberg et al., 2017). `pipeline.config.hydra.pbt_sweeper` joins it to Hydra."""
