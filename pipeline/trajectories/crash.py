"""The episode in which an environment crashed or hung: its seed and actions, from which the crash comes back."""

import itertools
import json
from collections import deque
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pipeline.envs.calls import CallReplay, EnvCall
from pipeline.envs.faults import read_reward
from pipeline.envs.observations import ObservationReader
from pipeline.envs.probe import spaces_by_agent
from pipeline.errors import ConfigError
from pipeline.files import write_atomically
from pipeline.trajectories.cells import Cells, GameCells
from pipeline.trajectories.origin import Origin
from pipeline.trajectories.snapshot import TRAJECTORY_FORMAT, pickled_calls, require_known_format, unpickle_calls

CAUSE = "cause.txt"
_EPISODE = "episode.json"
_ENVIRONMENT = "environment.pkl"
_CALLS = "calls.pkl"


@dataclass(frozen=True)
class Crash:
    """An episode up to the call in which its environment crashed or hung."""

    origin: Origin
    seed: int
    actions: list[Any]  # as in a trajectory's table; the last one failed, or the reset did if there are none
    calls: list[tuple[int, EnvCall]]  # as in `Record.calls`; all are made before the reset
    game_steps: int | None = None  # set only for a game, whose `actions` are one list per seat

    def save(self, folder: Path) -> None:
        write_atomically(folder / _ENVIRONMENT, self.origin.content)
        if self.calls:
            write_atomically(folder / _CALLS, pickled_calls(self.calls))
        episode = {"format": TRAJECTORY_FORMAT, "env_index": self.origin.index, "seed": self.seed}
        if self.game_steps is not None:
            episode["game_steps"] = self.game_steps
        write_atomically(folder / _EPISODE, json.dumps(episode | {"actions": self.actions}).encode())

    @staticmethod
    def locate(path: Path) -> list[Path]:
        """Return the folders of the crashes under `path`, or of the crash that `path` is a file of."""
        causes = path.parent.glob(CAUSE) if path.is_file() else path.rglob(CAUSE)
        return sorted(cause.parent for cause in causes if cause.with_name(_EPISODE).exists())

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            episode = json.loads((folder / _EPISODE).read_bytes())
            version = episode["format"]
            seed = episode["seed"]
            actions = episode["actions"]
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise ConfigError(f"{folder / _EPISODE} is damaged ({error!r}). Replay another crash.") from None
        require_known_format(version, folder / _EPISODE)
        calls = unpickle_calls(folder / _CALLS)
        return cls(Origin.load(folder / _ENVIRONMENT), seed, actions, calls, episode.get("game_steps"))

    @property
    def steps(self) -> int:
        return len(self.actions) if self.game_steps is None else self.game_steps

    def replay(self) -> None:
        """Play the episode again in this thread, catching nothing. It returns only if the crash does not come back."""
        with closing(self.origin.build()) as env:
            if self.calls:  # they may need what a reset sets up
                env.reset(seed=0)
            CallReplay(env, self.calls).finish()
            first, _ = env.reset(seed=self.seed)
            # After the reset, which may rebuild the spaces.
            if self.game_steps is None:
                self._play(env, first, Cells(env.observation_space, env.action_space))
            else:
                self._play_game(env, first, GameCells(env))

    def _play(self, env: Any, observation: Any, cells: Cells) -> None:
        reader = ObservationReader(env.observation_space)
        reader.stack([observation])
        for action in self.actions:
            observation, reward, terminated, *_ = env.step(cells.read_action(json.dumps(action)))
            if not terminated:
                reader.stack([observation])
            read_reward(reward, "reward")

    def _play_game(self, game: Any, turn: Any, cells: GameCells) -> None:
        readers = {name: ObservationReader(spaces[0]) for name, spaces in spaces_by_agent(game).items()}
        queues = {name: deque(actions) for name, actions in zip(game.names, self.actions, strict=True)}
        for step in itertools.count():
            for name, observation in turn["acting"].items():
                readers[name].stack([observation])
            if step == self.steps or turn["over"] or not all(queues[name] for name in turn["acting"]):
                return
            turn, *_ = game.step(
                {name: cells.of_agent[name].read_action(json.dumps(queues[name].popleft())) for name in turn["acting"]}
            )
