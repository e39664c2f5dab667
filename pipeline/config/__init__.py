"""Settings: their types and defaults, their checks, and composing them with Hydra."""
