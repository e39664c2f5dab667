"""What is shown of a decision, as numbers and labels."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box

from pipeline.envs.actions import ActionCodec
from pipeline.envs.spaces import Leaf

_DEPTH = "depth"


class Option(NamedTuple):
    """One action of a space that is a single choice."""

    label: str
    probability: float
    taken: bool


class Choice(NamedTuple):
    """One of several choices that are made at once."""

    label: str
    probabilities: np.ndarray
    taken: int


class Dial(NamedTuple):
    """One continuous element, in the environment's units."""

    label: str
    mean: float
    std: float
    taken: float
    low: float
    high: float


Row = Option | Choice | Dial


class Depth(NamedTuple):
    predicted: np.ndarray  # [rows, columns] of bins, like `true`
    true: np.ndarray
    bins: int


class ActionTable:
    def __init__(self, space: Space, names: Sequence[str]) -> None:
        """`names` are used if there is one for each row."""
        self._codec = codec = ActionCodec(space)
        self._boxes = [leaf for leaf in codec.leaves if isinstance(leaf.space, Box)]
        self._single = codec.size == 1 and not self._boxes
        if self._single:
            first, count = (int(part.item()) for part in codec.leaves[0].choices())
            labels = [str(first + offset) for offset in range(count)]
        else:
            labels = [label for leaf in codec.choice_leaves + self._boxes for label in _labels(leaf)]
        self.labels = list(names) if len(names) == len(labels) else labels

    def __len__(self) -> int:
        return len(self.labels)

    def heading(self, most: int) -> str:
        if len(self) > most:
            shown = f"{most} likeliest" if self._single else f"first {most}"
            return f"Actions: the {shown} of {len(self):,}"
        return "Actions: mean and deviation" if self._boxes else "Action probabilities"

    def rows(self, action: Any, details: Mapping[str, np.ndarray], most: int) -> list[Row]:
        codec = self._codec
        taken = [int(at) for leaf in codec.choice_leaves for at in np.ravel(leaf.pick(action) - leaf.choices()[0])]
        if self._single:
            return self._likeliest(details["probabilities"][0], taken[0], most)
        rows: list[Row] = [
            Choice(self.labels[index], details["probabilities"][index, :count], taken[index])
            for index, count in enumerate(codec.choice_counts)
        ]
        if self._boxes:
            centre, scale = codec.continuous_units()
            values = np.concatenate([np.ravel(leaf.pick(action)) for leaf in self._boxes])
            columns = centre + scale * details["mean"], scale * details["std"], values, centre - scale, centre + scale
            rows += map(Dial, self.labels[len(taken) :], *(column.tolist() for column in columns))
        return rows[:most]

    def _likeliest(self, probabilities: np.ndarray, taken: int, most: int) -> list[Row]:
        """In the space's order, so that the rows keep still. The action taken is among them, however unlikely."""
        ranked = [taken, *(index for index in np.argsort(-probabilities, kind="stable")[:most] if index != taken)]
        return [Option(self.labels[at], float(probabilities[at]), at == taken) for at in sorted(ranked[:most])]


def read_depth(observation: Any, details: Mapping[str, np.ndarray]) -> Depth | None:
    if _DEPTH not in details or not isinstance(observation, Mapping) or _DEPTH not in observation:
        return None
    logits = details[_DEPTH]
    true = np.atleast_2d(np.squeeze(np.array(observation[_DEPTH])))
    true = true.reshape(-1, true.shape[-1])
    if logits.shape[:-1] != (true.size,):  # a user's head of the same name
        return None
    return Depth(logits.argmax(-1).reshape(true.shape), true, logits.shape[-1])


def _labels(leaf: Leaf) -> list[str]:
    stem = ".".join(map(str, leaf.path))
    count = int(np.prod(leaf.shape))
    return [stem or "action"] if count == 1 else [f"{stem}[{index}]" for index in range(count)]
