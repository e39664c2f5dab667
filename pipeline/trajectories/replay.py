"""Running a recorded episode again, checked against its record at every step."""

import json
import logging
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from pipeline.envs.calls import BEFORE_RESET, CallReplay
from pipeline.envs.game import CHECKED, names_of, training_reward
from pipeline.errors import ConfigError, PipelineError
from pipeline.trajectories.cells import Cells, cells_of, mask_reader_of, write_info
from pipeline.trajectories.env_state import apply_state, has_sticky_actions
from pipeline.trajectories.record import Difference, Record, Row
from pipeline.trajectories.snapshot import AgentState, Snapshot

log = logging.getLogger(__name__)

_TRIAL_STEPS = 100  # the recorded steps that a restored state must repeat before it is trusted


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
    """Steps a fresh environment through a recorded episode, from its start or from a snapshot.

    `at` is the point that it has reached, and `reward` is what a policy is shown of the last step.
    """

    def __init__(self, record: Record, snapshot: Snapshot | None = None) -> None:
        self._record = record
        self._env = record.origin.build()
        try:
            self._open(snapshot)
        except BaseException:
            self.close()
            raise

    def _open(self, snapshot: Snapshot | None) -> None:
        record = self._record
        env = self._env
        self._calls = CallReplay(env, record.calls)
        if any(step <= BEFORE_RESET for step, _ in record.calls):  # they may need what a reset sets up
            env.reset(seed=record.seed)
        self._calls.advance_to(BEFORE_RESET)
        observation, info = env.reset(seed=record.seed)
        self.cells = cells_of(env)  # after the reset, which may rebuild the spaces
        self._fetch_mask = mask_reader_of(env, info)
        if snapshot is None:
            self.at = Restored(env, 0, observation, self._fetch_mask(observation, info), from_snapshot=None)
            self._compare(Row(self.cells.digest(observation), info=write_info(info)))
        else:
            self._jump_to(snapshot)
        row = record.rows[self.at.step]
        self.reward = training_reward(row.reward, json.loads(row.info)) if self.at.step else row.reward

    def _jump_to(self, snapshot: Snapshot) -> None:
        assert snapshot.env_state is not None
        self._calls.advance_to(snapshot.step - 1)
        if snapshot.step and has_sticky_actions(self._env):
            self._env.step(self._action(snapshot.step - 1))
        apply_state(self._env, snapshot.env_state)
        self.at = Restored(
            self._env, snapshot.step, snapshot.observation, snapshot.action_mask, from_snapshot=snapshot.step
        )

    def close(self) -> None:
        self._env.close()

    def take(self, action: Any) -> Row:
        """Take one step with any action, and return its row."""
        at = self.at
        at.observation, reward, terminated, truncated, info = self._env.step(action)
        row = outcome_row(self.cells, at.observation, reward, terminated, truncated, info)
        at.step += 1
        self.reward = training_reward(row.reward, info)
        at.action_mask = None if row.ended else self._fetch_mask(at.observation, info)
        return row

    def agents_without_action(self, action: Any) -> str:
        """Return the names, joined by commas, of a game's agents that must act now and are not in `action`.

        Callers refuse such a step, because the environment might make up the missing actions.
        """
        acting = self.at.observation["acting"] if names_of(self._env) else ()
        return ", ".join(str(name) for name in acting if name not in action)

    def play_to(self, step: int) -> None:
        """Take the recorded actions up to `step`, and raise `ReplayError` at the first result that differs."""
        for now in range(self.at.step, step):
            self._calls.advance_to(now)
            action = self._action(now)
            missing = self.agents_without_action(action)
            if missing:
                raise ReplayError(f"{self._record.ep_id}: the action of {missing} at step {now} is missing.")
            try:
                row = self.take(action)
            except Exception as error:  # the recorded step raised nothing, so this is a difference too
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

    def _compare(self, replayed: Row) -> None:
        """Raise `ReplayError` if the current step differs from its record.

        Infos often hold times and counts from earlier episodes, so only a game's `replay_checks()` are taken from them.
        """
        step = self.at.step
        recorded = self._record.rows[step]
        fields = {}
        if names_of(self._env):
            recorded_checks = json.loads(recorded.info).get(CHECKED, {})
            replayed_checks = json.loads(replayed.info).get(CHECKED, {})
            fields = {name: (value, replayed_checks.get(name)) for name, value in recorded_checks.items()}
        for name in ("observation", "reward", "terminated", "truncated"):
            fields[name] = getattr(recorded, name), getattr(replayed, name)
        for name, (was, now) in fields.items():
            if was != now:
                raise ReplayError(
                    f"{self._record.ep_id} differs at step {step} in {name}: recorded {was}, replayed {now}. "
                    "The environment has changed, keeps something between episodes, or has randomness that "
                    "reset(seed=...) does not seed.",
                    Difference(step, name, was, now),
                )


def outcome_row(cells: Cells, observation: Any, reward: Any, terminated: Any, truncated: Any, info: Any) -> Row:
    """Return the row for what a step gave, with no action yet."""
    reward = float(np.asarray(reward).item())
    return Row(cells.digest(observation), reward, bool(terminated), bool(truncated), write_info(info))


def verify(record: Record, start_step: int | None = None) -> int | None:
    """Check every step to the end. Return the step of the snapshot that it began at, or None for the reset."""
    with closing(open_near(record, start_step) if start_step is not None else Player(record)) as player:
        player.play_to(len(record))
        return player.at.from_snapshot


def restore(record: Record, step: int) -> Restored:
    """Return a new environment at `step` of the episode. The caller closes it."""
    with ExitStack() as on_error:
        player = on_error.enter_context(closing(open_near(record, step)))
        player.play_to(step)
        if record.snapshot_path(step).exists():
            player.at.agent = record.snapshot(step).agent
        on_error.pop_all()
    return player.at


def open_near(record: Record, step: int) -> Player:
    """Return a player at the latest snapshot up to `step`, or at the reset if that snapshot fails its trial."""
    require_step(record, step)
    # A snapshot at the last step cannot be used, as there are no later steps to try it on.
    nearest = record.latest_snapshot_step(min(step, len(record) - 1))
    if nearest is None:
        return Player(record)
    snapshot = record.snapshot(nearest)
    if snapshot.env_state is not None:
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
