"""Spaces as JSON, so that a checkpoint can describe its policy without a pickle."""

from typing import Any

import numpy as np
from gymnasium import Space
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete, Tuple


def space_to_json(space: Space) -> dict[str, Any]:
    fields: dict[str, Any]
    if isinstance(space, Dict):
        return {"type": "Dict", "parts": [[key, space_to_json(part)] for key, part in space.spaces.items()]}
    if isinstance(space, Tuple):
        return {"type": "Tuple", "parts": [space_to_json(part) for part in space.spaces]}
    if isinstance(space, Box):
        fields = {"type": "Box", "low": _bound(space.low), "high": _bound(space.high)}
    elif isinstance(space, Discrete):
        fields = {"type": "Discrete", "n": int(space.n), "start": int(space.start)}
    elif isinstance(space, MultiDiscrete):
        fields = {"type": "MultiDiscrete", "n": space.nvec.tolist(), "start": space.start.tolist()}
    else:
        fields = {"type": "MultiBinary"}
    return {**fields, "shape": [int(side) for side in space.shape or ()], "dtype": str(space.dtype)}


def _bound(bound: np.ndarray) -> Any:
    """Return a Box's bound as one number if all its elements are equal, and otherwise as nested lists."""
    return bound.flat[0].item() if np.unique(bound).size == 1 else bound.tolist()


def space_from_json(fields: dict[str, Any]) -> Space:
    match fields["type"]:
        case "Dict":
            return Dict([(key, space_from_json(part)) for key, part in fields["parts"]])
        case "Tuple":
            return Tuple([space_from_json(part) for part in fields["parts"]])
        case "Box":
            low = np.full(fields["shape"], fields["low"], fields["dtype"])
            high = np.full(fields["shape"], fields["high"], fields["dtype"])
            return Box(low, high, dtype=fields["dtype"])
        case "Discrete":
            return Discrete(fields["n"], start=fields["start"])
        case "MultiDiscrete":
            return MultiDiscrete(fields["n"], fields["dtype"], start=fields["start"])
        case _:
            shape = fields["shape"]
            return MultiBinary(shape[0] if len(shape) == 1 else shape)
