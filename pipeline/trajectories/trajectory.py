"""`Trajectory`: a recorded episode, and what can be done with one."""

import json
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, Self

import gymnasium as gym

from pipeline.errors import ConfigError
from pipeline.trajectories import replay
from pipeline.trajectories.fork import Pilot, write_fork
from pipeline.trajectories.record import Difference, Record, Row


class Trajectory(Record):
    """Opening one unpickles its curriculum, if it has one. Restoring it unpickles its environment and snapshots."""

    @classmethod
    def create_empty(cls, data_dir: str | Path, ep_id: str | None = None) -> Self:
        trajectory = cls(data_dir, ep_id)
        if trajectory.table_path.exists():
            raise ConfigError(f"{data_dir} already has an episode {ep_id}. Choose another ep_id.")
        return trajectory

    @classmethod
    def find(cls, path: str | Path) -> list[Self]:
        """Every episode under a folder, such as a run's."""
        return [cls.load_existing(*found) for found in cls.locate(path)]

    def verify(self, start_step: int | None = None) -> int | None:
        """Replay to the end, from the start or from the snapshot nearest `start_step`, or raise `ReplayError`.

        Gives the step of the snapshot that it began at, or None.
        """
        return replay.verify(self, start_step)

    def restore(self, step: int = 0) -> replay.Restored:
        """A new environment after `step` steps, with its observation. It is checked against the record."""
        return replay.restore(self, step)

    def load_env(self, start_step: int | None = None) -> gym.Env:
        return self.restore(start_step or 0).env

    def fork(
        self,
        data_dir: str | Path,
        start_step: int,
        ep_id: str | None = None,
        *,
        actions: Iterable[Any] = (),
        policy: Any = None,
        sample: bool = False,
        rebuild_memory: bool = False,
        max_steps: int = 100_000,
    ) -> Self:
        """A new, saved episode: this one up to `start_step`, then `actions`, then `policy` to the end.

        The policy starts from the recorded c/h and sampling state. With `rebuild_memory`, or if its memory has
        another size, it watches the episode from the start instead, as suits one that was trained apart.
        """
        fork = self.create_empty(data_dir, ep_id)
        pilot = None if policy is None else Pilot(policy, sample, rebuild_memory)
        write_fork(self, fork, start_step, iter(actions), pilot, max_steps)
        return fork

    def compare(
        self, other: "Trajectory", start_step: int = 0, end_step: int | None = None, ignoring: Collection[str] = ()
    ) -> list[Difference]:
        """Every difference from `start_step` up to, but without, `end_step`. `ignoring` names keys of the infos."""
        pairs = list(enumerate(zip(self.rows, other.rows, strict=False)))[start_step:end_step]
        found = [Difference(step, *each) for step, rows in pairs for each in _differences(*rows, ignoring)]
        shorter = min(len(self), len(other))
        if len(self) != len(other) and (end_step is None or end_step > shorter + 1):
            found.append(Difference(shorter + 1, "length", len(self), len(other)))
        return found


def _differences(ours: Row, theirs: Row, ignoring: Collection[str]) -> Iterator[tuple[str, Any, Any]]:
    for name, value in vars(ours).items():
        if name != "info" and value != getattr(theirs, name):
            yield name, value, getattr(theirs, name)
    infos = json.loads(ours.info), json.loads(theirs.info)
    for key in sorted({*infos[0], *infos[1]} - set(ignoring)):
        if json.dumps(infos[0].get(key)) != json.dumps(infos[1].get(key)):  # as text, so that NaN equals NaN
            yield f"info[{key!r}]", infos[0].get(key), infos[1].get(key)
