"""The writer for environments that have one agent each, all of which step together."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pipeline.actor.episode_info import InfoNumbers, log_cells
from pipeline.actor.layout import final_fields, stored_outputs
from pipeline.actor.resume_point import ResumePoint, checksums
from pipeline.actor.start import Start
from pipeline.actor.writer import RolloutWriter, copy_slots
from pipeline.envs.calls import PastCall
from pipeline.envs.group import EnvGroup, Observations, Outcome
from pipeline.envs.seeding import AgentRandomness
from pipeline.envs.singles import Past, SingleEnvs
from pipeline.models.layout import observation_fields
from pipeline.trajectories.snapshot import AgentState
from pipeline.transport.ring import Ring


class SingleWriter(RolloutWriter):
    """Writes one row for each step of the group."""

    envs: EnvGroup

    def __init__(
        self,
        envs: EnvGroup,
        ring: Ring,
        start: Start,
        *,
        seed: int,
        reward_index: int | None,
        log_keys: list[str],
        info_numbers: InfoNumbers,
    ) -> None:
        super().__init__(envs, ring, start)
        self._seed = seed
        self._reward_index = reward_index
        self._log_keys = log_keys
        self._info_numbers = info_numbers
        self._randomness = AgentRandomness(seed, ring.agents)
        self._steps = ring.layout.steps
        self._observation_fields = observation_fields(ring.layout.inputs)
        self._final_fields = list(final_fields(ring.layout).values())
        self._stored_slots = [(name, ring.slots[name]) for name in stored_outputs(ring.layout)]
        self._rollout_views = [
            {name: rows[index] for name, rows in ring.rows.items()} for index in range(ring.layout.rollouts)
        ]
        self._returns = np.zeros(len(ring.agents))
        self._lengths = np.zeros(len(ring.agents), np.int64)
        self._episodes = np.zeros(len(ring.agents), np.int64)
        self._row = -1
        self._rows: dict[str, np.ndarray]  # of the current rollout, [T + 1, agents, ...] each
        self._first_row: dict[str, Any]  # of the next rollout
        self._outcome: Outcome  # of the latest step

    def begin_new_episodes(self) -> None:
        observations = self.envs.reset()
        self._ring.state[:] = 0
        self._set_first_row(observations, ended=np.zeros(len(self._lengths), bool))

    def restore(self, points: Sequence[ResumePoint], calls: list[PastCall]) -> int | None:
        (point,) = points
        assert isinstance(self.envs, SingleEnvs)
        self._lengths[:] = [len(actions) for actions in point.actions]
        self._episodes[:] = point.episodes
        pasts = []
        for env, episode, actions in zip(self.envs.numbers, point.episodes, point.actions, strict=True):
            first_row = self._rollout * self._steps - len(actions)
            own_calls = [(rollout * self._steps - first_row, call) for rollout, call, envs in calls if env in envs]
            pasts.append(Past(episode, actions, own_calls))
        outcome = self.envs.restore(pasts)
        differs = (checksums(outcome.observations.leaves) != point.checksums) & (self._lengths > 0)
        if differs.any():
            return int(differs.argmax())
        self._returns[:] = outcome.rewards
        self._close_episodes(outcome.ended)
        self._ring.state[:] = point.state
        self._set_first_row(outcome.observations, outcome.ended)
        return None

    def agent_state(self, env: int, at_start: bool) -> AgentState | None:
        index = env - self.envs.numbers.start
        if self._resume == self._begin and self._lengths[index]:
            return None  # its episode is being played again, without the network
        state = self._ring.state[index]
        next_row = self._rollout * self._steps + self._row + 1
        return AgentState(
            np.zeros_like(state) if at_start else state.copy(), (self._seed, env, next_row), self._version
        )

    def prediction(self, env: int) -> Any:
        return None if self._resume == self._begin else copy_slots(self._ring, env - self.envs.numbers.start)

    def _position(self, index: int) -> tuple[int, int]:
        return int(self._episodes[index]), int(self._lengths[index])

    def _mark_faulty(self, env: int) -> None:
        if isinstance(self.envs, SingleEnvs):  # one episode of a vector environment cannot be played again
            super()._mark_faulty(env)

    def _set_first_row(self, observations: Observations, ended: np.ndarray) -> None:
        self._first_row = {
            **dict(zip(self._observation_fields, observations.leaves, strict=True)),
            "mask": True if observations.masks is None else observations.masks,
            "valid": ~ended,
            "first": ~ended & (self._lengths == 0),
            "episode": self._episodes,
        }

    def _open_rollout(self) -> None:
        index = self._rollout % len(self._rollout_views)
        self._rows = self._rollout_views[index]
        self._row = 0
        self._ring.initial_state[index] = self._ring.state
        for name, values in self._first_row.items():
            self._rows[name][0] = values
        noise = self._rows["noise"]
        noise[:] = self._randomness.noise(self._rollout * self._steps, self._steps + 1, noise.shape[-1])
        if self._start.reuses_last_prediction and self._rollout > self._start.rollout:
            self._act()
        else:
            self._resume = self._on_prediction
            self._ring.request(self._rollout, 0)

    def _store_rollout_end(self) -> None:
        # A rollout's last row is the next one's first.
        self._first_row = {name: self._rows[name][-1] for name in self._first_row}

    def _on_prediction(self) -> bool:
        versions = self._ring.take_reply()
        if versions is None:
            return False
        (self._version,) = versions
        if self._row > 0:
            # Without spare rows, an agent that ended is in its next episode: see `_on_final_values`.
            same_episode = True if self.envs.spare_rows else ~self._outcome.ended
            np.copyto(self._rows["next_value"][self._row - 1], self._ring.slots["value"], where=same_episode)
        if self._row < self._steps:
            self._act()
        else:
            self._close_rollout()
        return True

    def _on_final_values(self) -> bool:
        if self._ring.take_reply() is None:
            return False
        self._rows["next_value"][self._row - 1] = self._ring.slots["value"]
        self._request_next()
        return True

    def _act(self) -> None:
        """Take the actions in the slots, write their row, and ask for the next prediction."""
        rows = self._rows
        row = self._row
        for name, slot in self._stored_slots:
            rows[name][row] = slot
        rows["version"][row] = self._version
        self._ring.advance_state(slice(None))
        self._lengths += rows["valid"][row]

        outcome = self.envs.step(rows["action"][row])
        self._outcome = outcome
        self._returns += outcome.rewards
        learnt_from = outcome.rewards if outcome.training_rewards is None else outcome.training_rewards
        rows["reward"][row] = learnt_from
        if self._reward_index is not None:
            self._ring.state[:, self._reward_index] = learnt_from
        rows["terminated"][row] = outcome.terminated
        rows["ended"][row] = outcome.ended
        if outcome.ended.any():
            self._record_episodes(outcome)

        self._row += 1
        if outcome.final_observations is None:
            self._request_next()
        else:
            for name, values in zip(self._final_fields, outcome.final_observations, strict=False):
                rows[name][row] = values
            # With no spare row, the final observations borrow the next one, to be valued with the old state.
            self._request(Observations(outcome.final_observations, outcome.observations.masks))
            self._resume = self._on_final_values

    def _request_next(self) -> None:
        rows = self._rows
        row = self._row
        if self.envs.spare_rows:
            rows["valid"][row] = ~self._outcome.ended
            first = ~rows["valid"][row - 1]
        else:
            rows["valid"][row] = True
            first = self._outcome.ended
        rows["first"][row] = first
        rows["episode"][row] = self._episodes
        self._ring.state[first] = 0
        self._request(self._outcome.observations)

    def _request(self, observations: Observations) -> None:
        for name, values in zip(self._observation_fields, observations.leaves, strict=True):
            self._rows[name][self._row] = values
        if observations.masks is not None:
            self._rows["mask"][self._row] = observations.masks
        self._resume = self._on_prediction
        self._ring.request(self._rollout, self._row)

    def _record_episodes(self, outcome: Outcome) -> None:
        self._rows["episode_return"][self._row] = self._returns
        self._rows["episode_length"][self._row] = self._lengths
        for index in outcome.ended.nonzero()[0].tolist():
            info = outcome.final_info(index)
            if info:
                self._info_numbers.add(info)
            if self._log_keys:
                self._rows["episode_log"][self._row, index] = log_cells(info, self._log_keys, index)
        self._close_episodes(outcome.ended)

    def _close_episodes(self, ended: np.ndarray) -> None:
        self._returns[ended] = 0
        self._lengths[ended] = 0
        self._episodes += ended
