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


def _torch_generator() -> Any:
    """Return torch's global generator for the CPU, or None if torch is not loaded. Importing it would take seconds."""
    return getattr(sys.modules.get("torch"), "default_generator", None)


class OwnTorchState:
    """A second state for torch's global generator, for an actor that shares its process with the learner."""

    def __init__(self) -> None:
        self._generator = _torch_generator()
        self._other = self._generator.get_state() if self._generator else None

    def swap(self) -> None:
        if self._generator:
            current = self._generator.get_state()
            self._generator.set_state(self._other)
            self._other = current

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self.swap()
        try:
            yield
        finally:
            self.swap()


def seed_global_generators(seed: int) -> None:
    """Seed `random`, `np.random` and torch, with streams that differ from each other and from `default_rng(seed)`."""
    random.seed(fresh_seed(seed, 0))
    np.random.seed(divmod(fresh_seed(seed, 1), 2**32))
    if generator := _torch_generator():
        generator.manual_seed(fresh_seed(seed, 2))


@contextmanager
def global_generators_seeded(seed: int) -> Iterator[None]:
    """Seed the global generators for the block, and then put them back as they were."""
    with generators_preserved():
        seed_global_generators(seed)
        yield


@contextmanager
def generators_preserved(places: Iterable[Place] = ()) -> Iterator[None]:
    """Undo whatever the block does to the global generators and to those in `places`."""
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        if generator := _torch_generator():
            stack.callback(generator.set_state, generator.get_state())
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
    """Return where the classes and modules of the layers of `env` keep generators."""
    kinds = {kind for layer in layers_of(env) for kind in type(layer).__mro__}
    modules = {sys.modules[kind.__module__] for kind in kinds if kind.__module__ in sys.modules}
    places: list[Place] = []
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
