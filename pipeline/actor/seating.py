"""Who plays which seat of a game."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Protocol, TypeVar, runtime_checkable

import numpy as np

from pipeline.envs.probe import EnvFacts
from pipeline.transport.blocks import Layout
from pipeline.transport.ring import Ring

T = TypeVar("T")


class Seating:
    """The usual seating, in which the policy that is being trained plays every seat.

    A subclass gives some seats to frozen networks. It is sent to the actors and the predictors.
    """

    def adapt(self, facts: EnvFacts, env_name: str) -> EnvFacts:
        """Return the facts with their number of frozen seats, or refuse the environment."""
        return facts

    def episode_fields(self) -> Layout:
        """Return further `episode_NAME` fields of a row, each of which reaches `Episodes.NAME`."""
        return {}

    def shared_fields(self) -> Layout:
        """Return the arrays through which the learner's process steers the seating."""
        return {}

    def checkpoint_fields(self) -> dict[str, Any]:
        """Return what a checkpoint's progress should say of the seating."""
        return {}

    def in_seat_order(self, per_column: list[T], episode_seed: int) -> list[T]:
        """Reorder one game's columns, of which the trained ones come first, to match its `possible_agents`."""
        return per_column

    def draw_players(self, ring: Ring, columns: list[int], episode_seed: int) -> dict[int, int]:
        """Return the number of the network that plays each frozen column of a new game."""
        return {}

    def describe_episode(
        self, name: Any, info: Mapping[Any, Any], columns: Mapping[Any, int], carry: Mapping[str, np.ndarray]
    ) -> dict[str, Any]:
        """Return the values of `episode_fields` for the agent `name`, whose episode has ended."""
        return {}

    def frozen_networks(self, build: Callable[[], Any]) -> Callable[[int], Any]:
        """Return a function from a frozen network's number to a network from `build`, or None if it cannot be had."""
        return lambda number: None


@runtime_checkable
class ProvidesSeating(Protocol):
    """A callback that decides its run's seating."""

    def make_seating(self, run_dir: Path) -> Seating: ...
