"""One group's side of the conversation: step its environments, write the rows, ask for predictions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.actor.action_log import ResumePoint, checksums
from pipeline.actor.episode_info import InfoNumbers, log_cells
from pipeline.envs.calls import PastCall
from pipeline.envs.faults import Fault
from pipeline.envs.group import EnvGroup, EnvSet, Observations, Outcome
from pipeline.envs.seeding import AgentRandomness
from pipeline.envs.singles import Past, SingleEnvs
from pipeline.errors import EnvError
from pipeline.trajectories.snapshot import AgentState
from pipeline.transport.ring import Ring

STRAYED = (
    "played again from its seed, it gives another observation than it did. deterministic=true needs an environment "
    "that has not changed, and that keeps nothing from one episode to the next."
)


@dataclass(frozen=True)
class Start:
    """Where a group takes up its work."""

    rollout: int
    calls: list[PastCall]
    boundary: ResumePoint | None = None  # in deterministic mode; otherwise every agent begins a new episode

    def make_calls(self, envs: EnvSet, rollout: int) -> None:
        """Those that came just before that rollout."""
        envs.repeat((past for past in self.calls if past.rollout == rollout), exactly=self.boundary is not None)


class RolloutWriter:
    """A state machine: `_resume` is what it does when the thing that it waits for has come."""

    def __init__(
        self, envs: EnvGroup, ring: Ring, seed: int, log_keys: list[str], info_numbers: InfoNumbers, start: Start
    ) -> None:
        self.agents, self._seed, self._info_numbers, self._start = ring.agents, seed, info_numbers, start
        self._envs, self._ring, self._log_keys = envs, ring, log_keys
        self._randomness = AgentRandomness(seed, ring.agents)
        self._arrays, self._steps = ring.arrays, ring.shape.steps
        self._views = [
            {name: ring.arrays[name][index] for name in ring.shape.row_fields()} for index in range(ring.shape.rollouts)
        ]
        self._observation_names = ring.shape.observation_names
        self._returns = np.zeros(len(ring.agents))
        self._lengths = np.zeros(len(ring.agents), np.int64)
        self._episodes = np.zeros(len(ring.agents), np.int64)
        self._rollout, self._row, self._version = start.rollout, -1, 0
        self._first_row: dict[str, Any]  # of the next rollout
        self._outcome: Outcome
        self._resume: Callable[[], bool] = self._begin

    def step(self) -> bool:
        """Go on as far as the next wait. False if it is still waiting. The first call resets the environments."""
        try:
            return self._resume()
        except Fault as fault:
            index = fault.index
            if isinstance(self._envs, SingleEnvs):
                self._envs.cursor[0] = self.agents[index] + 1.0
            raise EnvError(
                f"Environment {self.agents[index]} ({self._envs.name}), step {self._lengths[index]} "
                f"of episode {self._episodes[index] + 1}: {fault}"
            ) from None

    def agent_state(self, agent: int, at_start: bool) -> AgentState | None:
        """For an episode callback, so from inside a step or a reset: as the agent will meet the next row."""
        index = agent - self.agents.start
        if self._resume == self._begin and self._lengths[index]:
            return None  # its episode is being played again, without the network
        state, next_row = self._arrays["state"][index], self._rollout * self._steps + self._row + 1
        return AgentState(
            np.zeros_like(state) if at_start else state.copy(), (self._seed, agent, next_row), self._version
        )

    def prediction(self, agent: int) -> Any:
        """For an episode callback: the one behind the step under way."""
        return None if self._resume == self._begin else self._ring.prediction_for(agent - self.agents.start)

    def _begin(self) -> bool:
        if self._start.calls:
            self._envs.warm_up()
        if boundary := self._start.boundary:
            observed, ended = self._restore(boundary)
            self._start.make_calls(self._envs, self._rollout)
        else:
            self._start.make_calls(self._envs, 0)
            observed, ended = self._envs.reset(), np.zeros(len(self.agents), bool)
        self._arrays["state"][:] = boundary.state if boundary else 0
        self._first_row = {
            **dict(zip(self._observation_names, observed.leaves, strict=True)),
            "mask": True if observed.masks is None else observed.masks,
            "valid": ~ended,
            "first": ~ended & (self._lengths == 0),
            "episode": self._episodes,
        }
        self._resume = self._on_free_rollout
        return True

    def _restore(self, boundary: ResumePoint) -> tuple[Observations, np.ndarray]:
        assert isinstance(self._envs, SingleEnvs)
        self._lengths[:] = [len(actions) for actions in boundary.actions]
        earlier = [past for past in self._start.calls if past.rollout < self._rollout]
        pasts = []
        for agent, episode, actions in zip(self.agents, boundary.episodes, boundary.actions, strict=True):
            first_row = self._rollout * self._steps - len(actions)
            calls = [(at * self._steps - first_row, call) for at, call, agents in earlier if agent in agents]
            pasts.append(Past(episode, actions, calls))
        self._episodes[:] = boundary.episodes
        observed, returns, _, ended, *_ = self._envs.restore(pasts)
        if (strayed := (checksums(observed.leaves) != boundary.checksums) & (self._lengths > 0)).any():
            raise Fault(int(strayed.argmax()), STRAYED)
        self._returns[:] = returns
        self._close_episodes(ended)
        return observed, ended

    def _on_prediction(self) -> bool:
        if (version := self._ring.take_reply()) is None:
            return False
        self._version = version
        if self._row:
            # Without spare rows, an agent that ended is in its next episode: see `_on_final_values`.
            same_episode = self._envs.spare_rows or ~self._outcome.ended
            np.copyto(self._rows["next_value"][self._row - 1], self._arrays["slot_value"], where=same_episode)
        if self._row < self._steps:
            self._act()
        else:
            self._close_rollout()
        return True

    def _on_free_rollout(self) -> bool:
        if not self._ring.free.take():
            return False
        self._open_rollout()
        if self._start.boundary or self._rollout == self._start.rollout:
            # In deterministic mode, the prediction in the slots may be from the last generation's weights.
            self._resume = self._on_prediction
            self._ring.request(self._rollout, 0)
        else:
            self._act()
        return True

    def _on_final_values(self) -> bool:
        if self._ring.take_reply() is None:
            return False
        self._rows["next_value"][self._row - 1] = self._arrays["slot_value"]
        self._request_next()
        return True

    def _open_rollout(self) -> None:
        index = self._rollout % len(self._views)
        self._rows, self._row = self._views[index], 0
        self._arrays["initial_state"][index] = self._arrays["state"]
        for name, values in self._first_row.items():
            self._rows[name][0] = values
        first_row = self._rollout * self._steps
        self._rows["noise"][:] = self._randomness.noise(first_row, self._steps + 1, self._ring.shape.action_size)

    def _close_rollout(self) -> None:
        """Its last row is the next one's first."""
        self._arrays["final_state"][self._rollout % len(self._views)] = self._arrays["state"]
        self._first_row = {name: self._rows[name][-1] for name in self._first_row}
        self._rollout += 1
        if self._start.boundary:
            self._start.make_calls(self._envs, self._rollout)
        self._resume = self._on_free_rollout
        self._ring.filled.send()

    def _act(self) -> None:
        rows, row, slots = self._rows, self._row, self._arrays
        rows["action"][row] = slots["slot_action"]
        rows["log_prob"][row] = slots["slot_log_prob"]
        rows["value"][row] = slots["slot_value"]
        rows["version"][row] = self._version
        slots["state"][:] = slots["slot_state"]
        self._lengths += rows["valid"][row]
        self._outcome = outcome = self._envs.step(rows["action"][row])
        self._returns += outcome.rewards
        rows["reward"][row] = outcome.rewards
        if self._ring.shape.feeds_reward:
            slots["state"][:, -1] = outcome.rewards
        rows["terminated"][row] = outcome.terminated
        rows["ended"][row] = outcome.ended
        if outcome.ended.any():
            self._record_episodes(outcome)
        self._row += 1
        if outcome.final_observations is None:
            self._request_next()
        else:
            # With no spare row, the final observations borrow the next one, to be valued with the old c/h.
            self._request(Observations(outcome.final_observations, outcome.observations.masks))
            self._resume = self._on_final_values

    def _request_next(self) -> None:
        rows, row, ended = self._rows, self._row, self._outcome.ended
        if self._envs.spare_rows:
            valid, first = ~ended, ~rows["valid"][row - 1]
        else:
            valid, first = np.ones_like(ended), ended
        rows["valid"][row], rows["first"][row], rows["episode"][row] = valid, first, self._episodes
        self._arrays["state"][first] = 0
        self._request(self._outcome.observations)

    def _request(self, observed: Observations) -> None:
        for name, values in zip(self._observation_names, observed.leaves, strict=True):
            self._rows[name][self._row] = values
        if observed.masks is not None:
            self._rows["mask"][self._row] = observed.masks
        self._resume = self._on_prediction
        self._ring.request(self._rollout, self._row)

    def _record_episodes(self, outcome: Outcome) -> None:
        rows, row, ended = self._rows, self._row, outcome.ended
        rows["episode_return"][row] = self._returns
        rows["episode_length"][row] = self._lengths
        for index in ended.nonzero()[0].tolist():
            if info := outcome.final_info(index):
                self._info_numbers.add(info)
            if self._log_keys:
                rows["episode_log"][row, index] = log_cells(info, self._log_keys, index)
        self._close_episodes(ended)

    def _close_episodes(self, ended: np.ndarray) -> None:
        self._returns[ended] = self._lengths[ended] = 0
        self._episodes += ended
