# @package _global_
# Random actions almost never reach the goal, so the agent is also paid for seeing something new.
env:
  name: mountaincar
  id: MountainCar-v0
  num_envs: 32
model:
  auxiliary:
    curiosity:
      _target_: pipeline.models.curiosity.RandomDistillation
total_steps: 1_000_000
