"""A `ResumePoint` as the tensors of a checkpoint."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from pipeline.actor.resume_point import ResumePoint

_PREFIX = "agents/"
_CARRY = "carry/"


def to_tensors(point: ResumePoint) -> dict[str, Tensor]:
    arrays = {
        "episodes": point.episodes,
        "actions": np.concatenate(point.actions),
        "lengths": np.array([len(actions) for actions in point.actions]),
        "state": point.state,
        "checksums": point.checksums,
        **{_CARRY + name: values for name, values in point.carry.items()},
    }
    return {_PREFIX + name: torch.from_numpy(array) for name, array in arrays.items()}


def from_tensors(tensors: Mapping[str, Tensor]) -> ResumePoint:
    arrays = {name.removeprefix(_PREFIX): each.numpy() for name, each in tensors.items() if name.startswith(_PREFIX)}
    return ResumePoint(
        episodes=arrays["episodes"],
        actions=np.split(arrays["actions"], arrays["lengths"].cumsum()[:-1]),
        state=arrays["state"],
        checksums=arrays["checksums"],
        carry={name.removeprefix(_CARRY): values for name, values in arrays.items() if name.startswith(_CARRY)},
    )
