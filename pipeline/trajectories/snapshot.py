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
    """Return the dictionary that `pickled` wrote, or raise `ConfigError` if it is damaged or too new."""
    try:
        content = pickle.loads(path.read_bytes())
        version = content.pop("format")
    except Exception as error:  # a damaged pickle may raise anything
        raise ConfigError(f"Cannot open {path}: {error}. Is it whole, and can its modules be imported here?") from None
    require_known_format(version, path)
    return content


def pickled(**content: Any) -> bytes:
    """Return a pickle of `content` and the format's version."""
    return cloudpickle.dumps({"format": TRAJECTORY_FORMAT, **content})


def pickled_calls(calls: list[tuple[int, EnvCall]]) -> bytes:
    """Return a pickle of calls as plain tuples, so that the file does not depend on this package's classes."""
    return pickled(calls=[(step, call.kind, call.name, call.args, call.kwargs) for step, call in calls])


def unpickle_calls(path: Path) -> list[tuple[int, EnvCall]]:
    """Return the calls that `pickled_calls` wrote. An episode with no calls has no such file."""
    if not path.exists():
        return []
    return [(step, EnvCall(kind, name, args, kwargs)) for step, kind, name, args, kwargs in unpickle(path)["calls"]]


class AgentState(NamedTuple):
    """The agent as it is about to see an observation. In a game, `state` and `sampling` have one entry per seat."""

    state: np.ndarray  # the recurrent state, as `policy.act` takes it
    sampling: tuple[int, int, int] | list[tuple[int, int, int]]  # the seed, agent number and counter of its next draw
    weights_version: int  # gradient steps behind the weights that acted last


@dataclass(frozen=True)
class Snapshot:
    """The environment and the agent at one step of an episode."""

    step: int
    env_state: bytes | None  # None where the environment must be replayed to this step
    observation: Any
    action_mask: Any
    agent: AgentState | None

    def to_bytes(self, extras: Mapping[str, Any] | None = None) -> bytes:
        """Return the snapshot's pickle. The keys of `extras` go beside its own, and `load` ignores them."""
        extras = extras or {}
        taken = sorted({"format", *vars(self)}.intersection(extras))
        if taken:
            raise ConfigError(f"snapshot_extras() gives {taken}, which a snapshot uses itself. Choose other keys.")
        agent = None if self.agent is None else self.agent._asdict()
        return pickled(**{**extras, **vars(self), "agent": agent})

    @classmethod
    def load(cls, path: Path) -> Self:
        names = {field.name for field in fields(cls)}
        content = {name: value for name, value in unpickle(path).items() if name in names}
        if content["agent"] is not None:
            content["agent"] = AgentState(**content["agent"])
        return cls(**content)
