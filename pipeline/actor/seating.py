"""Who plays which seat of a game."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np

from pipeline.config.schema import Config
from pipeline.envs.probe import EnvFacts
from pipeline.transport.blocks import Layout


class Seating:
    """The usual seating, in which the policies that are being trained play every seat.

    A subclass gives some seats to frozen networks. It is sent to the actors and the predictors.
    """

    def adapt(self, facts: EnvFacts, env_name: str) -> EnvFacts:
        """Return the facts with their number of frozen seats, or refuse the environment."""
        return facts

    def require_trainable(self, config: Config) -> None:
        """Refuse settings with which a seat of the learner's would train nothing. `adapt` has been called."""

    def episode_fields(self) -> Layout:
        """Return further `episode_NAME` fields of a row, each of which reaches `Episodes.NAME`."""
        return {}

    def game_fields(self) -> Layout:
        """Return further carried fields of a column, which are zeroed at the start of each game."""
        return {}

    def shared_fields(self) -> Layout:
        """Return the arrays through which the learner's process steers the seating."""
        return {}

    def checkpoint_fields(self) -> dict[str, Any]:
        """Return what a checkpoint's progress should say of the seating."""
        return {}

    def places(self, role: EnvFacts, episode_seed: int) -> list[int]:
        """Return the place of each of a role's agents among one game's columns, of which the trained come first."""
        return list(range(len(role.names)))

    def draw_opponent(self, shared: Mapping[str, np.ndarray], episode_seed: int) -> int:
        """Return the number of the networks that play a new game's frozen columns."""
        return 0

    def describe_endings(
        self, ended: Collection[Any], infos: Mapping[Any, Any], seats: Mapping[Any, tuple[Any, int]]
    ) -> dict[Any, dict[str, Any]]:
        """Return the values of `episode_fields` for each agent that has just ended.

        `seats` has each agent's `RoleWriter` and column.
        """
        return {}

    def frozen_networks(self, role: str | None, build: Callable[[], Any]) -> Callable[[int], Any]:
        """Return a function from a frozen network's number to a network from `build`, or None if it cannot be had."""
        return lambda number: None


@runtime_checkable
class ProvidesSeating(Protocol):
    """A callback that decides its run's seating."""

    def make_seating(self, run_dir: Path) -> Seating: ...
