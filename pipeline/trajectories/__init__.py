"""Recorded episodes: writing them, restoring any step of one, and forking from there. No torch."""

from pipeline.trajectories.record import Difference
from pipeline.trajectories.replay import ReplayError, Restored
from pipeline.trajectories.snapshot import AgentState, Snapshot
from pipeline.trajectories.trajectory import Trajectory

__all__ = ["AgentState", "Difference", "ReplayError", "Restored", "Snapshot", "Trajectory"]
