"""The writer for games, in which agents act when it is their turn."""

from typing import Any, NamedTuple

import numpy as np

from pipeline.actor.decisions import Decisions
from pipeline.actor.episode_info import InfoNumbers
from pipeline.actor.resume_point import ResumePoint, checksums
from pipeline.actor.seating import Seating
from pipeline.actor.start import Start
from pipeline.actor.writer import RolloutWriter
from pipeline.envs.calls import PastCall
from pipeline.envs.faults import Fault
from pipeline.envs.game import Turn
from pipeline.envs.games import GameEnvs
from pipeline.envs.seeding import AgentRandomness, fresh_seed
from pipeline.models.layout import observation_fields
from pipeline.trajectories.snapshot import AgentState
from pipeline.transport.ring import NOBODY, Ring


class _Query(NamedTuple):
    """One agent's part of a request."""

    game: int  # its place in the group
    name: Any
    observation: Any
    acts: bool  # false for a final observation, of which only the value is needed


class GameWriter(RolloutWriter):
    """Writes one row for each decision of an agent.

    A game pauses once one of its agents has filled the rollout, which is finished when all games have paused.
    So a rollout's content does not depend on which games share a group.
    """

    envs: GameEnvs

    def __init__(
        self,
        envs: GameEnvs,
        ring: Ring,
        start: Start,
        *,
        seed: int,
        reward_index: int | None,
        log_keys: list[str],
        info_numbers: InfoNumbers,
        seating: Seating,
    ) -> None:
        super().__init__(envs, ring, start)
        self._reward_index = reward_index
        self._seating = seating
        self._decisions = Decisions(ring, seating, log_keys, info_numbers)
        self._carry = self._decisions.carry
        self._observation_fields = observation_fields(ring.layout.inputs)
        # The frozen columns sample from seeds of their own: one for each further run of as many columns as agents.
        self._seeds = [seed, *(fresh_seed(seed, run) for run in range(1, ring.width // len(ring.agents)))]
        self._randomness = [AgentRandomness(each, ring.agents) for each in self._seeds]
        self._columns = np.array([ring.columns.of_env(env) for env in envs.numbers])  # [games, seats]
        self._column_by_name: list[dict[Any, int]] = [{} for _ in envs.numbers]  # per game
        self._turns: dict[int, Turn] = {}
        self._is_replaying = False

    def begin_new_episodes(self) -> None:
        for game in range(len(self._columns)):
            self._new_game(game, 0)

    def restore(self, point: ResumePoint, calls: list[PastCall]) -> int | None:
        carry = self._carry
        for name, stored in point.carry.items():
            carry[name][:] = np.frombuffer(stored.tobytes(), carry[name].dtype).reshape(carry[name].shape)
        self._ring.state[:] = point.state
        for game, env in enumerate(self.envs.numbers):
            columns = self._columns[game]
            own_calls = [past._replace(agents={env}) for past in calls if env in past.agents]
            episode = int(point.episodes[columns[0]])
            if carry["begun"][columns[0]]:
                self._replay(game, episode, point, own_calls)
                if self._checksum(game) != carry["checksum"][columns[0]]:
                    return game
            else:
                self.envs.repeat(own_calls, exactly=True)
                self._new_game(game, episode)
                carry["began_in"][columns] = self._rollout - 1
        return None

    def store_checksums(self) -> None:
        self._carry["checksum"][self._columns[:, 0]] = [self._checksum(game) for game in range(len(self._columns))]

    def agent_state(self, env: int, at_start: bool) -> AgentState | None:
        """Return every seat's state, in the order of `possible_agents`."""
        if self._is_replaying:
            return None
        columns = list(self._column_by_name[env - self.envs.numbers.start].values())
        state = np.where(self._carry["length"][columns, None] > 0, self._ring.state[columns], np.float32(0))
        sampling = []
        for column in columns:
            run, place = divmod(column, len(self._ring.agents))
            sampling.append((self._seeds[run], self._ring.agents[place], int(self._carry["decisions"][column])))
        return AgentState(state, sampling, self._version)

    def prediction(self, env: int) -> Any:
        """Return the prediction of each agent that acts in the step under way, by name."""
        if self._is_replaying:
            return None
        game = env - self.envs.numbers.start
        return {name: self._copy_slots(self._column_by_name[game][name]) for name in self._turns[game]["acting"]}

    def _position(self, index: int) -> tuple[int, int]:
        column = self._columns[index, 0]
        return int(self._carry["game"][column]), int(self._carry["steps"][column])

    def _replay(self, game: int, episode: int, point: ResumePoint, calls: list[PastCall]) -> None:
        decision = self._decisions.open
        moves = []
        for column in self._columns[game]:
            own = point.actions[column]
            if decision["valid"][column] and decision["episode"][column] == episode:
                own = np.vstack([own, np.append(decision["action"][column], np.float32(decision["taken_in"][column]))])
            moves.append(own)
        first = self._columns[game, 0]
        timed_calls = [(past.rollout, past.call) for past in calls]
        self._seat(game, episode)
        self._is_replaying = True
        self._turns[game] = self.envs.replay(
            game, episode, self._carry["began_in"][first], self._carry["steps"][first], moves, timed_calls
        )
        self._is_replaying = False

    def _open_rollout(self) -> None:
        self._decisions.open_rollout(self._rollout)
        self._ask()

    def _store_rollout_end(self) -> None:
        self._decisions.close_rollout()

    def _ask(self) -> None:
        """Request a prediction for whoever must act, or close the rollout if every game has paused."""
        ring = self._ring
        has_room = self._decisions.filled[self._columns].max(axis=1) < ring.layout.steps
        self._playing = has_room.nonzero()[0].tolist()
        if not self._playing:
            self._close_rollout()
            return
        self._acting = np.zeros(ring.width, bool)
        ring.network[:] = NOBODY
        queries = self._queries()
        if queries:
            columns = np.array([self._column_by_name[query.game][query.name] for query in queries])
            self._acting[columns] = [query.acts for query in queries]
            self._write_request(queries, columns)
            ring.network[columns] = self._carry["player"][columns]
            if self._reward_index is not None:
                ring.state[columns, self._reward_index] = self._decisions.open["reward"][columns]
            ring.state[self._acting & (self._carry["length"] == 0)] = 0
        self._resume = self._on_prediction
        ring.request(self._rollout, ring.layout.steps)

    def _queries(self) -> list[_Query]:
        queries = []
        for game in self._playing:
            turn = self._turns[game]
            queries += [_Query(game, name, observation, True) for name, observation in turn["acting"].items()]
            for name in turn["truncated"]:
                if self._decisions.needs_final_value(self._column_by_name[game][name]):
                    queries.append(_Query(game, name, turn["ended"][name], False))
        return queries

    def _write_request(self, queries: list[_Query], columns: np.ndarray) -> None:
        request = self._decisions.request
        masks = [self._turns[query.game]["masks"].get(query.name) for query in queries]
        try:
            observations = self.envs.observe([query.observation for query in queries], masks, self._acting[columns])
        except Fault as fault:
            query = queries[fault.index]
            raise Fault(query.game, f"for {query.name}, {fault}") from None
        for name, values in zip(self._observation_fields, observations.leaves, strict=True):
            request[name][columns] = values
        if observations.masks is not None:
            request["mask"][columns] = observations.masks
        counters = self._carry["decisions"].reshape(len(self._randomness), -1)
        size = request["noise"].shape[-1]
        request["noise"][:] = np.concatenate(
            [randomness.noise_at(own, size) for randomness, own in zip(self._randomness, counters, strict=True)]
        )

    def _on_prediction(self) -> bool:
        ring = self._ring
        version = ring.take_reply()
        if version is None:
            return False
        self._version = version
        # Where another network has had to stand in, it keeps the seat, and the game's result is its own.
        np.copyto(self._carry["player"], ring.network, where=ring.network != NOBODY)
        playing = np.zeros(ring.width, bool)
        playing[self._columns[self._playing]] = True
        self._decisions.take_predictions(playing, self._acting, version)
        (columns,) = self._acting.nonzero()
        actions = dict(zip(columns.tolist(), self.envs.decode(ring.slots["action"][columns]), strict=True))
        for game in self._playing:
            self._play(game, actions)
        self._ask()
        return True

    def _play(self, game: int, actions: dict[int, Any]) -> None:
        """Take one step of a game. `actions` are by column."""
        turn = self._turns[game]
        columns = self._column_by_name[game]
        first = self._columns[game, 0]
        if not turn["over"]:
            self._carry["steps"][first] += 1
            turn, infos = self.envs.step(game, {name: actions[columns[name]] for name in turn["acting"]})
            self._turns[game] = turn
            self._decisions.take_turn(turn, infos, columns)
            if not turn["over"] or turn["truncated"]:  # final observations are valued before the next game begins
                return
        self._new_game(game, int(self._carry["game"][first]) + 1)

    def _new_game(self, game: int, episode: int) -> None:
        columns = self._columns[game]
        self._carry["game"][columns] = episode
        self._carry["began_in"][columns] = self._rollout
        self._carry["begun"][columns] = True
        self._carry["steps"][columns] = 0
        self._seat(game, episode)
        self._turns[game], infos = self.envs.reset(game, episode)
        self._decisions.take_turn(self._turns[game], infos, self._column_by_name[game])

    def _seat(self, game: int, episode: int) -> None:
        columns = self._columns[game].tolist()
        if self._ring.columns.untrained_per_env:
            seed = self.envs.seed_of(game, episode)
            for column, player in self._seating.draw_players(self._ring, columns, seed).items():
                self._carry["player"][column] = player
            columns = self._seating.in_seat_order(columns, seed)
        self._column_by_name[game] = dict(zip(self.envs.names, columns, strict=True))

    def _checksum(self, game: int) -> int:
        turn = self._turns[game]
        observations = [*turn["acting"].values(), *(turn["ended"][name] for name in turn["truncated"])]
        if not observations:
            return 0
        try:
            return int(checksums(self.envs.read(observations)).sum())
        except Fault as fault:
            raise Fault(game, str(fault)) from None
