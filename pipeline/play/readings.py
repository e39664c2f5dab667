"""What is shown of a decision, as numbers and labels."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box

from pipeline.envs.actions import ActionCodec
from pipeline.envs.spaces import Leaf

_DEPTH = "depth"


class OptionRow(NamedTuple):
    """One action of a space that is a single choice."""

    label: str
    probability: float
    taken: bool


class ChoiceRow(NamedTuple):
    """One of several choices that are made at once."""

    label: str
    probabilities: np.ndarray
    taken: int


class ContinuousRow(NamedTuple):
    """One continuous element, in the environment's units."""

    label: str
    mean: float
    std: float
    taken: float
    low: float
    high: float


ActionRow = OptionRow | ChoiceRow | ContinuousRow


class Depth(NamedTuple):
    """The predicted and the true depth labels of one observation."""

    predicted: np.ndarray  # [rows, columns] of bins, like `true`
    true: np.ndarray
    bins: int


class ActionTable:
    """Turns a decision into the rows that show it, for one action space.

    `names` replace the rows' default labels if there is one for each row.
    """

    def __init__(self, space: Space, names: Sequence[str]) -> None:
        codec = ActionCodec(space)
        self._codec = codec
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

    def rows(self, action: Any, details: Mapping[str, np.ndarray], most: int) -> list[ActionRow]:
        """Return at most `most` rows, for an action and the details that `Policy.inspect` gave with it."""
        if not details.keys() & {"probabilities", "mean"}:  # a user's model need not write `inspect`
            return []
        codec = self._codec
        taken = [int(at) for leaf in codec.choice_leaves for at in np.ravel(leaf.pick(action) - leaf.choices()[0])]
        if self._single:
            return self._likeliest(details["probabilities"][0], taken[0], most)
        rows: list[ActionRow] = [
            ChoiceRow(self.labels[index], details["probabilities"][index, :count], taken[index])
            for index, count in enumerate(codec.choice_counts)
        ]
        if self._boxes:
            centre, scale = codec.continuous_units()
            values = np.concatenate([np.ravel(leaf.pick(action)) for leaf in self._boxes])
            means = centre + scale * details["mean"]
            stds = scale * details["std"]
            rows += [
                ContinuousRow(
                    label,
                    mean=means[index].item(),
                    std=stds[index].item(),
                    taken=values[index].item(),
                    low=(centre[index] - scale[index]).item(),
                    high=(centre[index] + scale[index]).item(),
                )
                for index, label in enumerate(self.labels[len(taken) :])
            ]
        return rows[:most]

    def _likeliest(self, probabilities: np.ndarray, taken: int, most: int) -> list[ActionRow]:
        """Return rows for the action taken and the likeliest others, in the space's order so that they keep still."""
        ranked = [taken, *(index for index in np.argsort(-probabilities, kind="stable")[:most] if index != taken)]
        return [OptionRow(self.labels[at], float(probabilities[at]), at == taken) for at in sorted(ranked[:most])]


def read_depth(observation: Any, details: Mapping[str, np.ndarray]) -> Depth | None:
    """Return the depth labels of a decision, or None if the model or the observation has none."""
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
