"""What it takes to build a recorded environment again, in any process."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import gymnasium as gym

from pipeline.envs.recipe import Recipe
from pipeline.imports import add_to_path
from pipeline.trajectories.snapshot import pickled, unpickle


@dataclass(frozen=True)
class Origin:
    """The recipe and the number of a recorded environment."""

    recipe: Recipe
    index: int

    def build(self) -> gym.Env:
        return self.recipe.build_single(self.index)

    @cached_property
    def content(self) -> bytes:
        """The pickle that stores it, field by field, so that the file does not depend on this package's classes."""
        return pickled(index=self.index, **vars(self.recipe))

    @cached_property
    def file_name(self) -> str:
        """A name made from the content's hash, so that all of an environment's episodes share one file."""
        return f"{hashlib.sha256(self.content).hexdigest()[:16]}.pkl"

    @classmethod
    def load(cls, path: Path) -> Self:
        add_to_path(Path.cwd())  # the pickle may name modules that training found there
        content = unpickle(path)
        index = content.pop("index")
        return cls(Recipe(**content), index)
