"""All code that imports Hydra or depends on how it works inside. Check this package when Hydra is upgraded."""
