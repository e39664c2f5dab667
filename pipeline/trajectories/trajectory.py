"""`Trajectory`: a recorded episode, and what can be done with one."""

import json
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any, Self

import gymnasium as gym

from pipeline.errors import ConfigError
from pipeline.trajectories import replay
from pipeline.trajectories.fork import write_fork
from pipeline.trajectories.record import Difference, Record, Row


class Trajectory(Record):
    """A recorded episode, which can be verified, restored at any step, forked and compared.

    Opening one unpickles its curriculum, if it has one. Restoring it unpickles its environment and snapshots.
    """

    @classmethod
    def create_empty(cls, data_dir: str | Path, ep_id: str | None = None) -> Self:
        """Return a new episode with no steps. Nothing is written yet."""
        trajectory = cls(data_dir, ep_id)
        if trajectory.table_path.exists():
            raise ConfigError(f"{data_dir} already has an episode {ep_id}. Choose another ep_id.")
        return trajectory

    @classmethod
    def find(cls, path: str | Path) -> list[Self]:
        """Open every episode under a folder, such as a run's."""
        return [cls.load_existing(*found) for found in cls.locate(path)]

    def verify(self, start_step: int | None = None) -> int | None:
        """Replay to the end, from the start or from the snapshot nearest `start_step`, or raise `ReplayError`.

        Return the step of the snapshot that the replay began at, or None if it began at the reset.
        """
        return replay.verify(self, start_step)

    def restore(self, step: int = 0) -> replay.Restored:
        """Return a new environment after `step` steps, with its observation. It is checked against the record."""
        return replay.restore(self, step)

    def load_env(self, start_step: int | None = None) -> gym.Env:
        """Return only the environment of `restore`."""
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
        """Save and return a new episode: this one up to `start_step`, then `actions`, then `policy` to the end.

        The policy starts from the recorded recurrent state and sampling state. With `rebuild_memory`, or if its state
        has another size, it sees the episode from the start instead, which suits a policy from another run. In a
        game with roles, `policy` may be a mapping with one for each role.
        """
        fork = self.create_empty(data_dir, ep_id)
        write_fork(
            self,
            fork,
            start_step,
            iter(actions),
            policy=policy,
            sample=sample,
            rebuild_memory=rebuild_memory,
            max_steps=max_steps,
        )
        return fork

    def compare(
        self, other: "Trajectory", start_step: int = 0, end_step: int | None = None, ignoring: Collection[str] = ()
    ) -> list[Difference]:
        """Return every difference from `start_step` up to, but without, `end_step`.

        `ignoring` names keys of the infos that are not compared.
        """
        pairs = list(enumerate(zip(self.rows, other.rows, strict=False)))[start_step:end_step]
        found: list[Difference] = []
        for step, (ours, theirs) in pairs:
            found += _differences(step, ours, theirs, ignoring)
        shorter = min(len(self), len(other))
        if len(self) != len(other) and (end_step is None or end_step > shorter + 1):
            found.append(Difference(shorter + 1, "length", len(self), len(other)))
        return found


def _differences(step: int, ours: Row, theirs: Row, ignoring: Collection[str]) -> Iterator[Difference]:
    for name, value in vars(ours).items():
        if name != "info" and value != getattr(theirs, name):
            yield Difference(step, name, value, getattr(theirs, name))
    our_info = json.loads(ours.info)
    their_info = json.loads(theirs.info)
    for key in sorted({*our_info, *their_info} - set(ignoring)):
        if json.dumps(our_info.get(key)) != json.dumps(their_info.get(key)):  # as text, so that NaN equals NaN
            yield Difference(step, f"info[{key!r}]", our_info.get(key), their_info.get(key))
