"""A group of games, which are stepped one by one as their agents' actions come."""

import copy
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np

from pipeline.envs.calls import EnvCall
from pipeline.envs.faults import Fault
from pipeline.envs.game import Turn
from pipeline.envs.group import EnvSet, Observations, make_call


class GameEnvs(EnvSet):
    """The games of one group."""

    @property
    def names(self) -> tuple[Any, ...]:
        return self._facts.names

    def seed_of(self, index: int, episode: int) -> int:
        return self._randomness.episode_seed(index, episode)

    def reset(self, index: int, episode: int) -> tuple[Turn, dict[Any, Any]]:
        return self._run(index, lambda env: env.reset(seed=self.seed_of(index, episode)))

    def step(self, index: int, actions: dict[Any, Any]) -> tuple[Turn, dict[Any, Any]]:
        turn, *_, infos = self._run(index, lambda env: env.step(actions))
        return turn, infos

    def decode(self, flat: np.ndarray) -> list[Any]:
        return self._actions.each(flat)

    def read(self, observations: Sequence[Any]) -> list[np.ndarray]:
        return self._observations.stack(observations)

    def observe(self, observations: Sequence[Any], masks: Sequence[Any], acting: np.ndarray) -> Observations:
        """A fault's index is the observation's."""
        arrays = self.read(observations)
        if self._facts.mask_source:
            return Observations(arrays, self._masks.stack(masks, acting))
        if self._masks.size and (given := [place for place, mask in enumerate(masks) if mask is not None]):
            raise Fault(given[0], "an action mask turns up that the first turn lacked. Give one in every turn.")
        return Observations(arrays, None)

    def replay(
        self,
        index: int,
        episode: int,
        began: int,
        steps: int,
        moves: list[np.ndarray],
        calls: list[tuple[int, EnvCall]],
    ) -> Turn:
        """Play an episode again. `moves` are each seat's flat actions, with the rollout of each in a last column.

        `began` is the rollout of its reset, and each call comes with the rollout before which it was made.
        """
        queues, waiting = dict(zip(self.names, map(deque, moves), strict=True)), deque(calls)

        def catch_up(rollout: float) -> None:
            while waiting and waiting[0][0] <= rollout:
                make_call(self.envs[index], copy.deepcopy(waiting.popleft()[1]))

        catch_up(began)
        turn, _ = self.reset(index, episode)
        for _ in range(steps):
            if turn["over"] or not all(queues[name] for name in turn["acting"]):
                break  # it has strayed, which the caller will see
            taken = {name: queues[name].popleft() for name in turn["acting"]}
            catch_up(max((move[-1] for move in taken.values()), default=began))
            turn, _ = self.step(index, {name: self.decode(move[None, :-1])[0] for name, move in taken.items()})
        catch_up(np.inf)
        return turn

    def _run(self, index: int, act: Any) -> Any:
        idle, self.cursor[0] = min(self.cursor[0], 0), self.numbers[index] + 1.0
        try:
            result = act(self.envs[index])
        except Fault as fault:
            raise Fault(index, str(fault)) from None
        except Exception as error:
            error.add_note(f"Raised by environment {self.numbers[index]} ({self.name}).")
            raise
        self.cursor[0] = idle - 1
        return result
