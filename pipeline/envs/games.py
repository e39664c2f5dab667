"""A group of games, which are stepped one by one as their agents' actions come."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from pipeline.envs.actions import ActionCodec
from pipeline.envs.calls import CallReplay, EnvCall
from pipeline.envs.faults import Fault
from pipeline.envs.game import Turn
from pipeline.envs.group import EnvSet, Observations
from pipeline.envs.masks import MaskReader
from pipeline.envs.observations import ObservationReader
from pipeline.envs.probe import EnvFacts


class RoleCodec:
    """Checks and converts what the agents of one role observe and do."""

    def __init__(self, facts: EnvFacts) -> None:
        self.facts = facts
        self.observations = ObservationReader(facts.observation_space)
        self.actions = ActionCodec(facts.action_space)
        self._masks = MaskReader(self.actions)

    def observe(self, observations: Sequence[Any], masks: Sequence[Any], acting: np.ndarray) -> Observations:
        """Check and stack agents' observations and masks. A `Fault` has the index of the observation."""
        arrays = self.observations.stack(observations)
        if self.facts.mask_source:
            return Observations(arrays, self._masks.stack(masks, acting))
        if self._masks.size:
            for index, mask in enumerate(masks):
                if mask is not None:
                    raise Fault(index, "an action mask turns up that the first turn lacked. Give one in every turn.")
        return Observations(arrays, None)


class GameEnvs(EnvSet):
    """The games of one group. An `index` is a game's position in the group."""

    @property
    def facts(self) -> EnvFacts:
        return self._facts

    @cached_property
    def codecs(self) -> list[RoleCodec]:
        """One for each role."""
        return [RoleCodec(role) for role in self._facts.by_role]

    @cached_property
    def codec_of(self) -> dict[Any, RoleCodec]:
        """Each agent's, by name."""
        return {name: codec for codec in self.codecs for name in codec.facts.names}

    def seed_of(self, index: int, episode: int) -> int:
        return self._randomness.episode_seed(index, episode)

    def reset(self, index: int, episode: int) -> tuple[Turn, dict[Any, Any]]:
        result = self._run(index, lambda env: env.reset(seed=self.seed_of(index, episode)))
        self._check_spaces(index)
        return result

    def step(self, index: int, actions: dict[Any, Any]) -> tuple[Turn, dict[Any, Any]]:
        turn, *_, infos = self._run(index, lambda env: env.step(actions))
        return turn, infos

    def state(self, index: int) -> np.ndarray:
        """Return the game's `state()`, checked, in the shape of the central critic's space."""
        assert self._facts.central is not None
        space = self._facts.central.space
        state = np.asarray(self._run(index, lambda env: env.unwrapped.env.state()))
        if state.size != space.low.size or not np.isfinite(state).all():
            raise Fault(index, f"state() is not {space.low.size} finite numbers, as it was at first. Keep it so.")
        return state.reshape(space.shape)

    def replay(
        self,
        index: int,
        episode: int,
        began: int,
        steps: int,
        moves: dict[Any, np.ndarray],
        calls: list[tuple[int, EnvCall]],
    ) -> Turn:
        """Play the first `steps` steps of an episode again, and return the turn that they lead to.

        `moves` are each agent's flat actions, with the rollout of each in a last column. `began` is the rollout of the
        episode's reset. Each call comes with the rollout before which it was made.
        """
        queues = {name: deque(own) for name, own in moves.items()}
        call_replay = CallReplay(self.envs[index], calls)
        call_replay.advance_to(began)
        turn, _ = self.reset(index, episode)
        for _ in range(steps):
            if turn["over"] or not all(queues[name] for name in turn["acting"]):
                break  # the game has gone another way this time, which the caller's checksum shows
            taken = {name: queues[name].popleft() for name in turn["acting"]}
            rollout = max((move[-1] for move in taken.values()), default=began)
            call_replay.advance_to(rollout)
            actions = {name: self.codec_of[name].actions.each(move[None, :-1])[0] for name, move in taken.items()}
            turn, _ = self.step(index, actions)
        call_replay.finish()
        return turn

    def _run(self, index: int, act: Callable[[Any], Any]) -> Any:
        """Return `act(game)`. The cursor points at that game meanwhile, and any error names it."""
        idle_cursor = min(self.cursor[0], 0)
        self.cursor[0] = self.numbers[index] + 1.0
        try:
            result = act(self.envs[index])
        except Fault as fault:
            raise Fault(index, str(fault)) from None
        except Exception as error:
            error.add_note(f"Raised by environment {self.numbers[index]} ({self.name}).")
            raise
        self.cursor[0] = idle_cursor - 1
        return result
