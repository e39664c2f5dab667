"""Random generators that belong to a whole process, and so are shared by all of its environments."""

import random
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Dict, Tuple

from pipeline.envs.calls import layers_of
from pipeline.envs.seeding import fresh_seed

Place = tuple[Any, str]  # an object, and the name of its attribute that holds a generator


def seed_global_generators(seed: int) -> None:
    """Seed `random` and `np.random`, with streams that differ from each other and from `default_rng(seed)`."""
    random.seed(fresh_seed(seed, 0))
    np.random.seed(divmod(fresh_seed(seed, 1), 2**32))


@contextmanager
def global_generators_seeded(seed: int) -> Iterator[None]:
    """Seed `random` and `np.random` for the block, and then put them back as they were."""
    with generators_preserved():
        seed_global_generators(seed)
        yield


@contextmanager
def generators_preserved(places: Iterable[Place] = ()) -> Iterator[None]:
    """Undo whatever the block does to `random`, to `np.random` and to the generators in `places`."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        for owner, name in places:
            generator = getattr(owner, name)
            stack.callback(setattr, owner, name, generator)  # seeding often replaces it
            if isinstance(generator, np.random.Generator):
                stack.callback(setattr, generator.bit_generator, "state", generator.bit_generator.state)
            elif isinstance(generator, random.Random):
                stack.callback(generator.setstate, generator.getstate())
            else:
                stack.callback(generator.set_state, generator.get_state())
        yield


def shared_generators(env: Any) -> list[Place]:
    """Return where the classes and modules of the layers of `env` keep generators, and torch's if it is loaded."""
    kinds = {kind for layer in layers_of(env) for kind in type(layer).__mro__}
    modules = {sys.modules[kind.__module__] for kind in kinds if kind.__module__ in sys.modules}
    places: list[Place] = [(sys.modules["torch"], "default_generator")] if "torch" in sys.modules else []
    for owner in (*kinds, *modules):
        for name, value in vars(owner).items():
            if type(value) in (np.random.Generator, np.random.RandomState, random.Random):
                places.append((owner, name))
            elif Space in type(value).__mro__:
                places += _generators_of(value)
    return places


def _generators_of(space: Space) -> list[Place]:
    if isinstance(space, Dict | Tuple):
        parts = space.spaces.values() if isinstance(space, Dict) else space.spaces
        return [place for part in parts for place in _generators_of(part)]
    return [] if space._np_random is None else [(space, "_np_random")]
