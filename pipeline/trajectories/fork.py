"""Leaving a recorded episode at one of its steps, with other actions or another policy."""

import copy
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import gymnasium as gym
import numpy as np

from pipeline.envs.game import names_of
from pipeline.envs.spaces import same_layout
from pipeline.envs.troupe import Troupe
from pipeline.errors import ConfigError
from pipeline.files import write_atomically
from pipeline.trajectories.record import Record
from pipeline.trajectories.replay import Player, open_near, require_step


class Pilot:
    """A policy, and the memory that it carries through one episode."""

    def __init__(self, policy: Any, sample: bool, rebuild_memory: bool) -> None:
        self._policy, self._sample, self._rebuild_memory = policy, sample, rebuild_memory
        self._state: np.ndarray | None = None
        self._sampling: Any = None  # as in `AgentState`
        self._troupe: Troupe | None = None

    def recall(self, record: Record, step: int) -> int | None:
        """Become the agent of the latest snapshot up to `step`, and give that one's step. None if it starts afresh."""
        latest = None if self._rebuild_memory else record.latest_snapshot_step(step)
        agent = None if latest is None else record.snapshot(latest).agent
        if agent is None or agent.state.shape[-1] != self._policy.state_size:
            return None
        self._state, self._sampling = agent.state, agent.sampling
        return latest

    def board(self, env: gym.Env) -> None:
        for name in ("observation_space", "action_space"):
            if not same_layout(ours := getattr(self._policy, name), theirs := getattr(env, name)):
                raise ConfigError(
                    f"The policy's {name} is {ours}, and the episode's is {theirs}. "
                    "Use a policy that was trained with the same spaces."
                )
        if names := names_of(env):
            self._troupe = Troupe(self._policy, names, self._sample)
            if self._state is not None:
                self._troupe.state, self._troupe.sampling = self._state.copy(), list(self._sampling)
        elif self._state is not None:
            self._policy.sampling = self._sampling

    def choose(self, player: Player) -> Any:
        at = player.at
        if self._troupe:
            return self._troupe.choose(at.observation)
        action, _, self._state = self._policy.act(
            at.observation, self._state, self._sample, at.action_mask, player.reward
        )
        return action


def write_fork(
    record: Record, fork: Record, step: int, actions: Iterator[Any], pilot: Pilot | None, max_steps: int
) -> None:
    """Nothing is written unless all of it could be played."""
    require_step(record, step)
    watch_from = pilot.recall(record, step) if pilot else step
    with closing(Player(record) if watch_from is None else open_near(record, step)) as player:
        if pilot:
            pilot.board(player.at.env)
            for watched in range(watch_from or 0, step):
                player.play_to(watched)
                pilot.choose(player)
        player.play_to(step)
        _copy_past(record, fork, step)
        _play_on(fork, player, actions, pilot, last_step=step + max_steps)
    for at in record.snapshot_steps():
        if at <= step:
            write_atomically(fork.snapshot_path(at), record.snapshot_path(at).read_bytes(), durable=False)
    fork.persist()


def _copy_past(record: Record, fork: Record, step: int) -> None:
    fork.seed, fork.agent_id, fork.origin = record.seed, record.agent_id, record.origin
    fork.rows = copy.deepcopy(record.rows[: step + 1])
    fork.rows[-1].action = ""
    fork.calls = [(after, call) for after, call in record.calls if after < step]


def _play_on(fork: Record, player: Player, actions: Iterator[Any], pilot: Pilot | None, last_step: int) -> None:
    while not fork.rows[-1].ended and len(fork) < last_step:
        # The policy watches the given actions' steps too.
        if (action := next(actions, pilot.choose(player) if pilot else None)) is None:
            return
        if missing := player.left_out(action):
            raise ConfigError(f"{missing} must act at step {len(fork)}, and actions has {action}. Add an action.")
        cell = fork.rows[-1].action = player.cells.write_action(action)
        # As a replay will read it, so that a float64 action cannot give another result then.
        fork.rows.append(player.take(player.cells.read_action(cell)))
