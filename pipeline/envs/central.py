"""What a central critic sees of a game: `env.state()`, or where there is none, every agent's observation."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium.spaces import Box, MultiBinary

from pipeline.envs.spaces import Leaf, leaves_of
from pipeline.errors import EnvError


@dataclass(frozen=True)
class CentralInput:
    """The form of a game's input to a central critic."""

    space: Box
    is_state: bool  # otherwise it is the agents' latest observations, flattened, with zeros for those that are absent
    acts_together: bool  # whether all agents act in the same steps, so that one input serves them all
    problem: str | None = None  # why the state cannot be used, which matters only to a run that needs it

    def require_usable(self) -> None:
        if self.problem:
            raise EnvError(f"model.critic=central needs the game's state(), which {self.problem}")


def find_central_input(game: Any, acts_together: bool) -> CentralInput:
    """Look at a `Game` that has been reset."""
    size = sum(
        leaf.flat_size for name in game.names for leaf in leaves_of(game.spaces_of_agent(name)[0], "observation")
    )
    observations = Box(-np.inf, np.inf, (size,), np.float32)
    try:
        state = np.asarray(game.env.state()) if hasattr(game.env, "state") and callable(game.env.state) else None
    except NotImplementedError:  # from PettingZoo's base classes
        state = None
    except Exception as error:
        return CentralInput(observations, False, acts_together, f"raised {error!r}. Mend it, or remove it.")
    if state is None:
        return CentralInput(observations, False, acts_together)
    if state.dtype.kind not in "fiub":
        return CentralInput(observations, False, acts_together, "is not one array of numbers. Have it return one.")
    is_picture = state.dtype == np.uint8 and state.ndim > 1
    space = Box(0, 255, state.shape, np.uint8) if is_picture else Box(-np.inf, np.inf, (state.size,), np.float32)
    return CentralInput(space, True, acts_together)


def flattened(leaves: Sequence[Leaf], arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Join observations, [agents, ...] per leaf, as [agents, size] float32. Choices become one-hot."""
    parts = []
    for leaf, array in zip(leaves, arrays, strict=True):
        values = array.reshape(len(array), -1)
        if isinstance(leaf.space, Box | MultiBinary):
            parts.append(values)
        else:
            lowest, counts = (each.ravel() for each in leaf.choices())
            parts += [values[:, place, None] == lowest[place] + np.arange(n) for place, n in enumerate(counts)]
    return np.concatenate(parts, axis=1, dtype=np.float32)
