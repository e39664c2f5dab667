"""The writer for games, in which agents act when it is their turn."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pipeline.actor.central_table import CentralTable
from pipeline.actor.decisions import Decisions
from pipeline.actor.episode_info import InfoNumbers
from pipeline.actor.layout import EPISODE_AGENTS
from pipeline.actor.resume_point import ResumePoint, checksums
from pipeline.actor.role_writer import Query, RoleWriter
from pipeline.actor.seating import Seating
from pipeline.actor.start import Start
from pipeline.actor.writer import RolloutWriter, copy_slots
from pipeline.envs.calls import PastCall
from pipeline.envs.faults import Fault
from pipeline.envs.game import Turn
from pipeline.envs.games import GameEnvs
from pipeline.envs.seeding import fresh_seed
from pipeline.trajectories.snapshot import AgentState
from pipeline.transport.ring import NOBODY, Ring


class GameWriter(RolloutWriter):
    """Writes one row for each decision of an agent, into the section of its role.

    A game pauses once one of its agents has filled the rollout, which is finished when all games have paused. So a
    rollout's content does not depend on which games share a group, and no role waits for one that seldom acts.
    """

    envs: GameEnvs

    def __init__(
        self,
        envs: GameEnvs,
        ring: Ring,
        start: Start,
        *,
        seed: int,
        reward_indices: Sequence[int | None],  # by role
        log_keys: list[str],
        info_numbers: InfoNumbers,
        seating: Seating,
    ) -> None:
        super().__init__(envs, ring, start)
        self._seating = seating
        self._skips_idle_steps = envs.facts.game_layout > 1
        self._roles = []
        for place, (section, codec) in enumerate(zip(ring.sections, envs.codecs, strict=True)):
            prefix = f"roles/{codec.facts.role}/info/" if len(envs.codecs) > 1 else "info/"
            decisions = Decisions(section, log_keys, info_numbers, prefix)
            own_seed = fresh_seed(fresh_seed(seed, place), 0) if place else seed
            self._roles.append(RoleWriter(section, codec, decisions, own_seed, reward_indices[place]))
        has_table = any(layout.table for layout in ring.layout.sections)
        self._table = CentralTable(envs, self._roles) if has_table else None
        # What belongs to a whole game is read from its first column of the first role.
        self._carry = self._roles[0].carry
        self._first_columns = self._roles[0].columns[:, 0]
        self._seats: list[dict[Any, tuple[RoleWriter, int]]] = [{} for _ in envs.numbers]  # per game, by name
        self._turns: dict[int, Turn] = {}
        self._is_replaying = False

    def begin_new_episodes(self) -> None:
        for game in range(len(self._seats)):
            self._new_game(game, 0)

    def restore(self, points: Sequence[ResumePoint], calls: list[PastCall]) -> int | None:
        for role, point in zip(self._roles, points, strict=True):
            for name, stored in point.carry.items():
                values = role.carry[name]
                values[:] = np.frombuffer(stored.tobytes(), values.dtype).reshape(values.shape)
            role.section.state[:] = point.state
        for game, (env, first) in enumerate(zip(self.envs.numbers, self._first_columns, strict=True)):
            own_calls = [past._replace(agents={env}) for past in calls if env in past.agents]
            episode = int(points[0].episodes[first])
            if self._carry["begun"][first]:
                self._replay(game, episode, points, own_calls)
                if self._checksum(game) != self._carry["checksum"][first]:
                    return game
            else:
                self.envs.repeat(own_calls, exactly=True)
                self._new_game(game, episode)
                self._carry["began_in"][self._roles[0].columns[game]] = self._rollout - 1
        return None

    def store_checksums(self) -> None:
        self._carry["checksum"][self._first_columns] = [self._checksum(game) for game in range(len(self._seats))]

    def agent_state(self, env: int, at_start: bool) -> AgentState | None:
        """Return every seat's state, in the order of `possible_agents`. A narrower one is padded with zeros."""
        if self._is_replaying:
            return None
        seats = [self._seats[env - self.envs.numbers.start][name] for name in self.envs.facts.names]
        state = np.zeros((len(seats), max(role.section.layout.state_size for role in self._roles)), np.float32)
        for own, (role, column) in zip(state, seats, strict=True):
            if role.carry["length"][column]:
                own[: role.section.layout.state_size] = role.section.state[column]
        return AgentState(state, [role.sampling(column) for role, column in seats], self._version)

    def prediction(self, env: int) -> Any:
        """Return the prediction of each agent that acts in the step under way, by name."""
        if self._is_replaying:
            return None
        game = env - self.envs.numbers.start
        acting = {name: self._seats[game][name] for name in self._turns[game]["acting"]}
        return {name: copy_slots(role.section, column) for name, (role, column) in acting.items()}

    def _position(self, index: int) -> tuple[int, int]:
        first = self._first_columns[index]
        return int(self._carry["game"][first]), int(self._carry["steps"][first])

    def _replay(self, game: int, episode: int, points: Sequence[ResumePoint], calls: list[PastCall]) -> None:
        self._seat(game, episode)
        moves = {}
        for name, (role, column) in self._seats[game].items():
            decision = role.decisions.open
            moves[name] = points[self._roles.index(role)].actions[column]
            if decision["valid"][column] and decision["episode"][column] == episode:
                latest = np.append(decision["action"][column], np.float32(decision["taken_in"][column]))
                moves[name] = np.vstack([moves[name], latest])
        first = self._first_columns[game]
        timed_calls = [(past.rollout, past.call) for past in calls]
        self._is_replaying = True
        self._turns[game] = self.envs.replay(
            game, episode, self._carry["began_in"][first], self._carry["steps"][first], moves, timed_calls
        )
        self._is_replaying = False

    def _open_rollout(self) -> None:
        for role in self._roles:
            role.decisions.open_rollout(self._rollout)
        if self._table:
            self._table.open_rollout(self._rollout)
        self._ask()

    def _store_rollout_end(self) -> None:
        if self._table:
            self._table.close_rollout()
        for role in self._roles:
            role.decisions.close_rollout()

    def _ask(self) -> None:
        """Request a prediction for whoever must act, or close the rollout if every game has paused."""
        has_room = np.all([each.has_room() for each in (*self._roles, self._table) if each], axis=0)
        self._playing = has_room.nonzero()[0].tolist()
        if not self._playing:
            self._close_rollout()
            return
        if self._ring.columns.untrained_per_env:
            self._draw_opponents()
        asking = [game for game in self._playing if self._add_queries(game)]
        for role in self._roles:
            role.write_request()
        if self._table:
            self._table.write(asking, [game for game in asking if self._turns[game]["acting"]])
        self._resume = self._on_prediction
        self._ring.request(self._rollout, -1)

    def _draw_opponents(self) -> None:
        """Give each new game its opponent. A rollout has a line-up only once it is open, so a reset is too early."""
        shared = {
            name: values[self._rollout % self._ring.layout.rollouts] for name, values in self._ring.shared.items()
        }
        lacks_one = self._carry["player"][self._roles[0].columns[self._playing, -1]] == NOBODY
        for game in np.array(self._playing)[lacks_one].tolist():
            episode, _ = self._position(game)
            self._set_opponent(game, self._seating.draw_opponent(shared, self.envs.seed_of(game, episode)))

    def _set_opponent(self, game: int, number: int) -> None:
        for role in self._roles:
            role.carry["player"][role.columns[game, -role.section.columns.untrained_per_env :]] = number

    def _add_queries(self, game: int) -> bool:
        """Give each role the queries of its agents, and return whether there were any."""
        turn = self._turns[game]
        seats = self._seats[game]
        masks = turn["masks"]
        for name, observation in turn["acting"].items():
            role, column = seats[name]
            role.queries.append(Query(game, name, column, observation, masks[name], True))
        has_queries = bool(masks)
        for name in turn["truncated"]:
            role, column = seats[name]
            if role.decisions.needs_final_value(column):
                role.queries.append(Query(game, name, column, turn["ended"][name], None, False))
                has_queries = True
        return has_queries

    def _on_prediction(self) -> bool:
        versions = self._ring.take_reply()
        if versions is None:
            return False
        self._version = sum(versions)
        for role, version in zip(self._roles, versions, strict=True):
            role.take_reply(self._playing, version)
        for game in self._playing:
            self._play(game)
        self._ask()
        return True

    def _play(self, game: int) -> None:
        """Take the actions of a game's agents, and play on until it needs the predictor again."""
        turn = self._turns[game]
        if not turn["over"]:
            seats = self._seats[game]
            turn = self._step(game, {name: seats[name][0].actions[seats[name][1]] for name in turn["acting"]})
            if not turn["over"] or turn["truncated"]:  # final observations are valued before the next game begins
                return
        episode, _ = self._position(game)
        self._new_game(game, episode + 1)
        if self._skips_idle_steps and not self._turns[game]["acting"]:
            self._step(game, {})

    def _step(self, game: int, actions: dict[Any, Any]) -> Turn:
        """Take one step, and any after it in which nobody is asked."""
        while True:
            self._carry["steps"][self._first_columns[game]] += 1
            turn, infos = self.envs.step(game, actions)
            self._take_turn(game, turn, infos)
            if turn["acting"] or turn["truncated"] or turn["over"] or not self._skips_idle_steps:
                return turn
            actions = {}

    def _take_turn(self, game: int, turn: Turn, infos: Mapping[Any, Any]) -> None:
        """Add a turn's rewards and endings to the open decisions."""
        self._turns[game] = turn
        seats = self._seats[game]
        learnt_from = turn["training_rewards"]
        for name, reward in turn["rewards"].items():
            role, column = seats[name]
            role.decisions.add_reward(column, reward, learnt_from.get(name, reward))
        if not turn["ended"]:
            return
        described = self._seating.describe_endings(turn["ended"], infos, seats)
        names = self.envs.facts.names
        for name in turn["ended"]:
            role, column = seats[name]
            fields = described.get(name, {})
            if self.envs.facts.roles:
                fields = {**fields, EPISODE_AGENTS: self.envs.numbers[game] * len(names) + names.index(name)}
            role.decisions.end_episode(column, game, name in turn["truncated"], infos.get(name) or {}, fields)

    def _new_game(self, game: int, episode: int) -> None:
        fields = {"game": episode, "began_in": self._rollout, "begun": True, "steps": 0}
        for role in self._roles:
            for name, value in (fields | dict.fromkeys(self._seating.game_fields(), 0)).items():
                role.carry[name][role.columns[game]] = value
        if self._ring.columns.untrained_per_env:
            self._set_opponent(game, NOBODY)
        self._seat(game, episode)
        self._take_turn(game, *self.envs.reset(game, episode))

    def _seat(self, game: int, episode: int) -> None:
        if self._seats[game] and not self._ring.columns.untrained_per_env:
            return  # the agents keep their columns
        seed = self.envs.seed_of(game, episode)
        self._seats[game] = {
            name: (role, column)
            for role in self._roles
            for name, column in role.seat(game, self._seating.places(role.codec.facts, seed)).items()
        }

    def _checksum(self, game: int) -> int:
        turn = self._turns[game]
        observations = {**turn["acting"], **{name: turn["ended"][name] for name in turn["truncated"]}}
        total = 0
        for codec in self.envs.codecs:
            own = [each for name, each in observations.items() if self.envs.codec_of[name] is codec]
            try:
                total += int(checksums(codec.observations.stack(own)).sum()) if own else 0
            except Fault as fault:
                raise Fault(game, str(fault)) from None
        return total
