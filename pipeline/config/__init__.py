"""The settings of a run: their types, defaults and checks, the shipped presets, and composing them with Hydra."""
