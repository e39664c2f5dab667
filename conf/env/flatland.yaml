# @package _global_
# Trains on a new map in each episode. docs/flatland.md explains the settings.
env:
  name: flatland
  factory: pipeline.envs.flatland:make_flatland
  num_envs: 16
  log_keys: [arrived, deadlocked]
  kwargs:
    trains: 3
    width: 25
    height: 25
    cities: 2
    rails_between_cities: 2
    rail_pairs_in_city: 2
    speeds: [1.0]
    malfunction_rate: 0.0
    malfunction_steps: [20, 50]
    depth: 0
    prediction_steps: 0
    shaped: true
    routes: true
total_steps: 80_000
