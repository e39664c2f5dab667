"""Running a recorded episode again, checked against its record at every step."""

import copy
import json
import logging
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from pipeline.envs.game import CHECKED, names_of
from pipeline.errors import ConfigError, PipelineError
from pipeline.trajectories.cells import Cells, cells_of, mask_reader_of, write_info
from pipeline.trajectories.env_state import apply_state, has_sticky_actions
from pipeline.trajectories.record import Difference, Record, Row
from pipeline.trajectories.snapshot import AgentState, Snapshot

log = logging.getLogger(__name__)

_TRIAL_STEPS = 100  # that a restored state must repeat before it is believed


class ReplayError(PipelineError):
    """The first point at which an episode does not repeat. `difference.ours` is the recorded value."""

    def __init__(self, message: str, difference: Difference | None = None) -> None:
        super().__init__(message)
        self.difference = difference


@dataclass
class Restored:
    """An environment at a step of a recorded episode. Close `env` when done."""

    env: gym.Env
    step: int
    observation: Any
    action_mask: Any
    from_snapshot: int | None  # the step whose state it was given; None if it was replayed from the start
    agent: AgentState | None = None  # if this very step has a snapshot


class Player:
    """A fresh environment, at the episode's start or at a snapshot."""

    def __init__(self, record: Record, snapshot: Snapshot | None = None) -> None:
        self._record, self._env = record, record.origin.build()
        try:
            self._open(snapshot)
        except BaseException:
            self.close()
            raise

    def _open(self, snapshot: Snapshot | None) -> None:
        record, env = self._record, self._env
        self.cells = cells_of(env)
        if any(step < 0 for step, _ in record.calls):  # they may need what a reset sets up
            env.reset(seed=record.seed)
        self._make_calls(after=range(-1, 0))
        observation, info = env.reset(seed=record.seed)
        self._fetch_mask = mask_reader_of(env, info)
        if snapshot is None:
            self.at = Restored(env, 0, observation, self._fetch_mask(observation, info), None)
            self._compare(Row(self.cells.digest(observation), info=write_info(info)))
        else:
            self._jump_to(snapshot)
        self.reward = record.rows[self.at.step].reward  # of the last step

    def _jump_to(self, snapshot: Snapshot) -> None:
        assert snapshot.env_state is not None
        self._make_calls(after=range(snapshot.step))
        if snapshot.step and has_sticky_actions(self._env):
            self._env.step(self._action(snapshot.step - 1))
        apply_state(self._env, snapshot.env_state)
        self.at = Restored(self._env, snapshot.step, snapshot.observation, snapshot.action_mask, snapshot.step)

    def close(self) -> None:
        self._env.close()

    def take(self, action: Any) -> Row:
        """One step, which need not be the recorded one."""
        at = self.at
        at.observation, reward, terminated, truncated, info = self._env.step(action)
        row = outcome_row(self.cells, at.observation, reward, terminated, truncated, info)
        at.step, self.reward = at.step + 1, row.reward
        at.action_mask = None if row.ended else self._fetch_mask(at.observation, info)
        return row

    def left_out(self, action: Any) -> str:
        """Of a game, the agents that must act now and that `action` has nothing for. It might make one up."""
        acting = self.at.observation["acting"] if names_of(self._env) else ()
        return ", ".join(str(name) for name in acting if name not in action)

    def play_to(self, step: int) -> None:
        while (now := self.at.step) < step:
            self._make_calls(after=range(now, now + 1))
            action = self._action(now)
            if missing := self.left_out(action):
                raise ReplayError(f"{self._record.ep_id}: the action of {missing} at step {now} is missing.")
            try:
                row = self.take(action)
            except Exception as error:  # it did not when it was recorded, so this is a difference too
                raise ReplayError(
                    f"{self._record.ep_id} differs at step {now + 1}: the environment raised {error!r}."
                ) from error
            self._compare(row)

    def _action(self, step: int) -> Any:
        record = self._record
        try:
            return self.cells.read_action(record.rows[step].action)
        except (ValueError, TypeError, KeyError):
            problem = f"the action of agent {record.agent_id} at step {step} is missing or unreadable"
            raise ReplayError(f"{record.ep_id}: {problem}.") from None

    def _make_calls(self, after: range) -> None:
        for step, call in self._record.calls:
            if step in after:
                copy.deepcopy(call).apply(self._env)  # the environment may keep an argument, and change it

    def _compare(self, replayed: Row) -> None:
        """Not the infos, which often hold times and counts from earlier episodes; but a game's `replay_checks()`."""
        step, rows = self.at.step, (self._record.rows[self.at.step], replayed)
        checked: list[dict] = [json.loads(row.info).get(CHECKED, {}) if names_of(self._env) else {} for row in rows]
        fields = {name: (value, checked[1].get(name)) for name, value in checked[0].items()}
        for name in ("observation", "reward", "terminated", "truncated"):
            fields[name] = getattr(rows[0], name), getattr(rows[1], name)
        for name, (was, now) in fields.items():
            if was != now:
                raise ReplayError(
                    f"{self._record.ep_id} differs at step {step} in {name}: recorded {was}, replayed {now}. "
                    "The environment has changed, keeps something between episodes, or has randomness that "
                    "reset(seed=...) does not seed.",
                    Difference(step, name, was, now),
                )


def outcome_row(cells: Cells, observation: Any, reward: Any, terminated: Any, truncated: Any, info: Any) -> Row:
    reward = float(np.asarray(reward).item())
    return Row(cells.digest(observation), reward, bool(terminated), bool(truncated), write_info(info))


def verify(record: Record, start_step: int | None = None) -> int | None:
    """Check every step to the end. Gives the snapshot that it began at, or None for the episode's start."""
    with closing(open_near(record, start_step) if start_step is not None else Player(record)) as player:
        player.play_to(len(record))
        return player.at.from_snapshot


def restore(record: Record, step: int) -> Restored:
    with ExitStack() as on_error:
        player = on_error.enter_context(closing(open_near(record, step)))
        player.play_to(step)
        if record.snapshot_path(step).exists():
            player.at.agent = record.snapshot(step).agent
        on_error.pop_all()
    return player.at


def open_near(record: Record, step: int) -> Player:
    """At the latest snapshot up to `step`, if its state proves to go on as recorded; otherwise at the start."""
    require_step(record, step)
    # One at the last step has nothing after it to be tried on.
    nearest = record.latest_snapshot_step(min(step, len(record) - 1))
    if nearest is not None and (snapshot := record.snapshot(nearest)).env_state is not None:
        try:
            with closing(Player(record, snapshot)) as trial:
                trial.play_to(min(len(record), max(step, nearest + _TRIAL_STEPS)))
            return Player(record, snapshot)
        except Exception as error:  # a half-restored simulator may raise anything
            log.warning("The snapshot at step %d does not restore, so the episode is replayed: %s", nearest, error)
    return Player(record)


def require_step(record: Record, step: int) -> None:
    if not 0 <= step <= len(record):
        raise ConfigError(f"{record.ep_id} has no step {step}. Use one from 0 to {len(record)}.")
