"""The episode in which an environment crashed or hung: its seed and actions, from which the crash comes back."""

import copy
import json
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from pipeline.envs.calls import EnvCall
from pipeline.envs.group import read_numbers, require_usable_rewards
from pipeline.envs.observations import ObservationReader
from pipeline.errors import ConfigError
from pipeline.files import write_atomically
from pipeline.trajectories.cells import Cells
from pipeline.trajectories.origin import Origin
from pipeline.trajectories.snapshot import TRAJECTORY_FORMAT, pickled, require_known_format, unpickle

CAUSE, _EPISODE, _ENVIRONMENT, _CALLS = "cause.txt", "episode.json", "environment.pkl", "calls.pkl"


@dataclass(frozen=True)
class Crash:
    origin: Origin
    seed: int
    actions: list[Any]  # as in a trajectory's table; the last is the fatal one, and there are none if the reset was
    calls: list[tuple[int, EnvCall]]  # as in `Record.calls`

    def save(self, folder: Path) -> None:
        write_atomically(folder / _ENVIRONMENT, self.origin.content)
        if self.calls:
            write_atomically(folder / _CALLS, pickled(calls=[(step, *call) for step, call in self.calls]))
        episode = {"format": TRAJECTORY_FORMAT, "env_index": self.origin.index, "seed": self.seed}
        write_atomically(folder / _EPISODE, json.dumps(episode | {"actions": self.actions}).encode())

    @staticmethod
    def locate(path: Path) -> list[Path]:
        """The folders of those under `path`, or of the one that it is a file of."""
        causes = (path.parent.glob if path.is_file() else path.rglob)(CAUSE)
        return sorted(cause.parent for cause in causes if cause.with_name(_EPISODE).exists())

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            episode = json.loads((folder / _EPISODE).read_bytes())
            version, seed, actions = episode["format"], episode["seed"], episode["actions"]
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise ConfigError(f"{folder / _EPISODE} is damaged ({error!r}). Replay another crash.") from None
        require_known_format(version, folder / _EPISODE)
        calls = unpickle(folder / _CALLS)["calls"] if (folder / _CALLS).exists() else []
        return cls(Origin.load(folder / _ENVIRONMENT), seed, actions, [(step, EnvCall(*call)) for step, *call in calls])

    def replay(self) -> None:
        """In the calling thread, with nothing caught. It returns only if the crash does not come back."""
        with closing(self.origin.build()) as env:
            cells, reader = Cells(env.observation_space, env.action_space), ObservationReader(env.observation_space)
            self._make_calls(env, -1)
            reader.stack([env.reset(seed=self.seed)[0]])
            for step, action in enumerate(self.actions):
                self._make_calls(env, step)
                observation, reward, *_ = env.step(cells.read_action(json.dumps(action)))
                reader.stack([observation])
                require_usable_rewards(read_numbers([reward], np.float64, "reward"))

    def _make_calls(self, env: Any, step: int) -> None:
        for after, call in self.calls:
            if after == step:
                copy.deepcopy(call).apply(env)
