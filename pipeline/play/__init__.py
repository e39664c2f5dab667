"""Showing a policy at play: the environment's frames, with what the policy makes of them alongside."""
