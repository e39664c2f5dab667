"""A snapshot: one moment of an episode, as a pickle of plain values."""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple, Self

import cloudpickle
import numpy as np

from pipeline.envs.calls import EnvCall
from pipeline.errors import ConfigError
from pipeline.files import require_readable_format

TRAJECTORY_FORMAT = 1  # of the snapshots, and of the tables and headers beside them


def require_known_format(version: int, path: Path) -> None:
    require_readable_format(path, version, TRAJECTORY_FORMAT)


def unpickle(path: Path) -> dict[str, Any]:
    try:
        content = pickle.loads(path.read_bytes())
        version = content.pop("format")
    except Exception as error:  # a damaged pickle may raise anything
        raise ConfigError(f"Cannot open {path}: {error}. Is it whole, and can its modules be imported here?") from None
    require_known_format(version, path)
    return content


def pickled(**content: Any) -> bytes:
    return cloudpickle.dumps({"format": TRAJECTORY_FORMAT, **content})


def pickled_calls(calls: list[tuple[int, EnvCall]]) -> bytes:
    """As plain tuples, so that the file does not depend on this package's classes."""
    return pickled(calls=[(step, *call) for step, call in calls])


def unpickle_calls(path: Path) -> list[tuple[int, EnvCall]]:
    """An episode with no calls has no file."""
    return [(step, EnvCall(*call)) for step, *call in unpickle(path)["calls"]] if path.exists() else []


class AgentState(NamedTuple):
    """The agent as it is about to see an observation. In a game, `state` and `sampling` have one entry per seat."""

    state: np.ndarray  # c and h, as `policy.act` takes them
    sampling: tuple[int, int, int] | list[tuple[int, int, int]]  # the seed, agent number and counter of its next draw
    weights_version: int  # gradient steps behind the weights that acted last


@dataclass(frozen=True)
class Snapshot:
    step: int
    env_state: bytes | None  # None where the environment must be replayed to this step
    observation: Any
    action_mask: Any
    agent: AgentState | None

    def to_bytes(self, extras: Mapping[str, Any] | None = None) -> bytes:
        """`extras` go beside its own keys, and `load` passes over them."""
        if taken := sorted({"format", *vars(self)}.intersection(extras or ())):
            raise ConfigError(f"snapshot_extras() gives {taken}, which a snapshot uses itself. Choose other keys.")
        return pickled(**{**(extras or {}), **vars(self), "agent": self.agent and self.agent._asdict()})

    @classmethod
    def load(cls, path: Path) -> Self:
        names = {field.name for field in fields(cls)}
        content = {name: value for name, value in unpickle(path).items() if name in names}
        return cls(**{**content, "agent": content["agent"] and AgentState(**content["agent"])})
