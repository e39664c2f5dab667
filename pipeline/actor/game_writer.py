"""A group of games' side of the conversation: ask for whoever must act, and play their actions."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from pipeline.actor.action_log import ResumePoint, checksums
from pipeline.actor.decisions import Seats
from pipeline.actor.episode_info import InfoNumbers
from pipeline.actor.single_writer import STRAYED, Start
from pipeline.envs.faults import Fault
from pipeline.envs.game import Turn, learners_seat
from pipeline.envs.games import GameEnvs
from pipeline.envs.seeding import AgentRandomness, fresh_seed
from pipeline.errors import EnvError
from pipeline.trajectories.snapshot import AgentState
from pipeline.transport.ring import NOBODY, Ring


class GameWriter:
    """A game pauses once one of its agents has filled the rollout, which is finished when all have paused.

    So a rollout's content does not depend on which games share a group.
    """

    def __init__(
        self, envs: GameEnvs, ring: Ring, seed: int, log_keys: list[str], info_numbers: InfoNumbers, start: Start
    ) -> None:
        self.agents, self._envs, self._ring, self._start = envs.numbers, envs, ring, start
        self._seats = Seats(ring, log_keys, info_numbers)
        self._carry, self._arrays = self._seats.carry, ring.arrays
        self._seeds = [seed, fresh_seed(seed, 1)][: 1 + ring.shape.opponents]  # the learner's, and the opponents'
        self._randomness = [AgentRandomness(each, ring.agents) for each in self._seeds]
        self._columns = np.array([ring.columns_of(env) for env in envs.numbers])  # [games, seats]
        self._seating: list[dict[Any, int]] = [{} for _ in envs.numbers]  # per game, each agent's column
        self._turns: dict[int, Turn] = {}
        self._rollout, self._version, self._replaying = start.rollout, 0, False
        self._resume: Callable[[], bool] = self._begin

    def step(self) -> bool:
        """Go on as far as the next wait. False if it is still waiting. The first call resets the games."""
        try:
            return self._resume()
        except Fault as fault:
            column = self._columns[fault.index, 0]
            self._envs.cursor[0] = self.agents[fault.index] + 1.0
            raise EnvError(
                f"Environment {self.agents[fault.index]} ({self._envs.name}), step {self._carry['steps'][column]} "
                f"of episode {self._carry['game'][column] + 1}: {fault}"
            ) from None

    def agent_state(self, env: int, at_start: bool) -> AgentState | None:
        """For an episode callback: every seat's, in the order of `possible_agents`."""
        if self._replaying:
            return None
        columns, own = list(self._seating[env - self.agents.start].values()), self._ring.agents
        state = self._arrays["state"][columns] * (self._carry["length"][columns, None] > 0)
        sampling = [(self._seeds[c // len(own)], own[c % len(own)], int(self._carry["decisions"][c])) for c in columns]
        return AgentState(state, sampling, self._version)

    def prediction(self, env: int) -> Any:
        """For an episode callback: by agent, those behind the step under way."""
        if self._replaying:
            return None
        index = env - self.agents.start
        return {name: self._ring.prediction_for(self._seating[index][name]) for name in self._turns[index]["acting"]}

    def _begin(self) -> bool:
        if self._start.calls:
            self._envs.warm_up()
        if boundary := self._start.boundary:
            self._restore(boundary)
            self._start.make_calls(self._envs, self._rollout)
        else:
            self._start.make_calls(self._envs, 0)
            for index in range(len(self.agents)):
                self._new_game(index, 0)
        self._resume = self._on_free_rollout
        return True

    def _restore(self, boundary: ResumePoint) -> None:
        carry, decision = self._carry, self._seats.open
        for name, stored in boundary.carry.items():
            carry[name][:] = np.frombuffer(stored.tobytes(), carry[name].dtype).reshape(carry[name].shape)
        self._arrays["state"][:] = boundary.state
        for index, columns in enumerate(self._columns):
            first, env = columns[0], self.agents[index]
            calls = [(at, call) for at, call, agents in self._start.calls if at < self._rollout and env in agents]
            episode = int(boundary.episodes[first])
            if not carry["begun"][first]:
                for _, call in calls:
                    self._envs.call(copy.deepcopy(call), {env})
                self._new_game(index, episode)
                carry["began_in"][columns] = self._rollout - 1
                continue
            moves = [boundary.actions[column] for column in columns]
            for seat, column in enumerate(columns):
                if decision["valid"][column] and decision["episode"][column] == episode:
                    moves[seat] = np.vstack(
                        [moves[seat], np.append(decision["action"][column], np.float32(decision["taken_in"][column]))]
                    )
            self._seat(index, episode)
            self._replaying = True
            self._turns[index] = self._envs.replay(
                index, episode, carry["began_in"][first], carry["steps"][first], moves, calls
            )
            self._replaying = False
            if self._checksum(index) != carry["checksum"][first]:
                raise Fault(index, STRAYED)

    def _on_free_rollout(self) -> bool:
        if not self._ring.free.take():
            return False
        self._seats.open_rollout(self._rollout)
        self._ask()
        return True

    def _ask(self) -> None:
        seats, carry = self._seats, self._carry
        self._playing = (seats.filled[self._columns].max(axis=1) < self._ring.shape.steps).nonzero()[0].tolist()
        if not self._playing:
            self._close_rollout()
            return
        asks = []  # each game's index, an agent's name, its observation, and whether it acts
        for index in self._playing:
            turn, seating = self._turns[index], self._seating[index]
            asks += [(index, name, observation, True) for name, observation in turn["acting"].items()]
            cut = (name for name in turn["truncated"] if seats.needs_final_value(seating[name]))
            asks += [(index, name, turn["ended"][name], False) for name in cut]
        self._acting = np.zeros(self._ring.width, bool)
        self._arrays["asking"][:] = NOBODY
        if asks:
            columns = np.array([self._seating[index][name] for index, name, _, _ in asks])
            self._acting[columns] = [acts for *_, acts in asks]
            self._write_request(asks, columns)
            self._arrays["asking"][columns] = carry["player"][columns]
            if self._ring.shape.feeds_reward:
                self._arrays["state"][columns, -1] = seats.open["reward"][columns]
            self._arrays["state"][self._acting & (carry["length"] == 0)] = 0
        self._resume = self._on_prediction
        self._ring.request(self._rollout, self._ring.shape.steps)

    def _write_request(self, asks: list[tuple[int, Any, Any, bool]], columns: np.ndarray) -> None:
        request, shape = self._seats.request, self._ring.shape
        masks = [self._turns[index]["masks"].get(name) for index, name, _, _ in asks]
        try:
            observed = self._envs.observe([observation for _, _, observation, _ in asks], masks, self._acting[columns])
        except Fault as fault:
            index, name, _, _ = asks[fault.index]
            raise Fault(index, f"for {name}, {fault}") from None
        for leaf, values in zip(shape.observation_names, observed.leaves, strict=True):
            request[leaf][columns] = values
        if observed.masks is not None:
            request["mask"][columns] = observed.masks
        counters = self._carry["decisions"].reshape(len(self._randomness), -1)
        request["noise"][:] = np.concatenate(
            [each.noise_at(own, shape.action_size) for each, own in zip(self._randomness, counters, strict=True)]
        )

    def _on_prediction(self) -> bool:
        if (version := self._ring.take_reply()) is None:
            return False
        self._version, playing = version, np.zeros(self._ring.width, bool)
        playing[self._columns[self._playing]] = True
        self._seats.take_predictions(playing, self._acting, version)
        (columns,) = self._acting.nonzero()
        actions = dict(zip(columns.tolist(), self._envs.decode(self._arrays["slot_action"][columns]), strict=True))
        for index in self._playing:
            self._play(index, actions)
        self._ask()
        return True

    def _play(self, index: int, actions: dict[int, Any]) -> None:
        turn, seating, first = self._turns[index], self._seating[index], self._columns[index, 0]
        if not turn["over"]:
            self._carry["steps"][first] += 1
            turn, infos = self._envs.step(index, {name: actions[seating[name]] for name in turn["acting"]})
            self._turns[index] = turn
            self._seats.take_turn(turn, infos, seating)
            if not turn["over"] or turn["truncated"]:  # final observations are valued before the next game begins
                return
        self._new_game(index, int(self._carry["game"][first]) + 1)

    def _new_game(self, index: int, episode: int) -> None:
        carry, columns = self._carry, self._columns[index]
        carry["game"][columns], carry["began_in"][columns], carry["begun"][columns] = episode, self._rollout, True
        carry["steps"][columns] = 0
        self._seat(index, episode)
        self._turns[index], infos = self._envs.reset(index, episode)
        self._seats.take_turn(self._turns[index], infos, self._seating[index])

    def _seat(self, index: int, episode: int) -> None:
        columns = self._columns[index].tolist()
        if self._ring.shape.opponents:
            seed, line_up = self._envs.seed_of(index, episode), self._arrays["line_up"]
            self._carry["player"][columns[1]] = line_up[seed // 2 % len(line_up)]
            columns = columns[::-1] if learners_seat(seed) else columns
        self._seating[index] = dict(zip(self._envs.names, columns, strict=True))

    def _close_rollout(self) -> None:
        if self._start.boundary:
            self._carry["checksum"][self._columns[:, 0]] = [self._checksum(index) for index in range(len(self.agents))]
        self._seats.close_rollout()
        self._rollout += 1
        if self._start.boundary:
            self._start.make_calls(self._envs, self._rollout)
        self._resume = self._on_free_rollout
        self._ring.filled.send()

    def _checksum(self, index: int) -> int:
        turn = self._turns[index]
        if not (seen := [*turn["acting"].values(), *(turn["ended"][name] for name in turn["truncated"])]):
            return 0
        try:
            return int(checksums(self._envs.read(seen)).sum())
        except Fault as fault:
            raise Fault(index, str(fault)) from None
