"""`Trajectory`: a recorded episode, and what can be done with one."""

import copy
import json
from collections.abc import Collection, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, Self

import gymnasium as gym

from pipeline.errors import ConfigError
from pipeline.files import write_atomically
from pipeline.trajectories import replay
from pipeline.trajectories.cells import write_info
from pipeline.trajectories.record import Difference, Record, Row


class Trajectory(Record):
    """Opening one reads only text. Restoring it unpickles its environment and snapshots."""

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
        return replay.restore(self, step).at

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
        from_start = policy is not None and (rebuild_memory or not self._fits(policy, start_step))
        with closing(replay.restore(self, start_step, keep_seen=policy is not None, from_start=from_start)) as player:
            self._copy_to(fork, start_step)
            at, given, state = player.at, iter(actions), None
            if policy is not None:
                if at.agent:
                    state, policy.sampling = at.agent.state, at.agent.sampling
                for observation, mask in at.seen:
                    state = policy.act(observation, state, sample, mask).state
            observation, mask = at.observation, at.action_mask
            while not (fork.rows[-1].terminated or fork.rows[-1].truncated) and len(fork) < start_step + max_steps:
                chosen = None
                if policy is not None:  # it watches the given actions' steps too
                    chosen, _, state = policy.act(observation, state, sample, mask, fork.rows[-1].reward)
                if (action := next(given, chosen)) is None:
                    break
                fork.rows[-1].action = player.cells.write_action(action)
                # As a replay will read it, so that a float64 action cannot give another result then.
                observation, *outcome, info = at.env.step(player.cells.read_action(fork.rows[-1].action))
                fork.rows.append(replay.outcome_row(player.cells, observation, *outcome))
                fork.rows[-1].info = write_info(info)
                mask = None if any(outcome[1:]) else player.fetch_mask(observation, info)
        fork.persist()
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

    def _fits(self, policy: Any, step: int) -> bool:
        before = [at for at in self.snapshot_steps() if at <= step]
        agent = self.snapshot(before[-1]).agent if before else None
        return agent is not None and agent.state.size == policy.config.model.state_size

    def _copy_to(self, fork: "Trajectory", step: int) -> None:
        fork.seed, fork.agent_id, fork.origin = self.seed, self.agent_id, self.origin
        fork.rows = copy.deepcopy(self.rows[: step + 1])
        fork.rows[-1].action = ""
        fork.calls = [(after, call) for after, call in self.calls if after < step]
        for at in self.snapshot_steps():
            if at <= step:
                write_atomically(fork.snapshot_path(at), self.snapshot_path(at).read_bytes(), durable=False)


def _differences(ours: Row, theirs: Row, ignoring: Collection[str]) -> Iterator[tuple[str, Any, Any]]:
    for name, value in vars(ours).items():
        if name != "info" and value != getattr(theirs, name):
            yield name, value, getattr(theirs, name)
    infos = json.loads(ours.info), json.loads(theirs.info)
    for key in sorted({*infos[0], *infos[1]} - set(ignoring)):
        if json.dumps(infos[0].get(key)) != json.dumps(infos[1].get(key)):  # as text, so that NaN equals NaN
            yield f"info[{key!r}]", infos[0].get(key), infos[1].get(key)
