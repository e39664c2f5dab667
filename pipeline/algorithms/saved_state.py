"""Turning nested state, such as an optimiser's, into named tensors for a checkpoint and back, without a pickle."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pipeline.errors import ConfigError

_OUTLINE = "outline"  # the JSON of all that is not a tensor


def to_tensors(state: Any) -> dict[str, Tensor]:
    """Flatten dictionaries, lists and tuples of tensors, arrays, numbers, text and None."""
    tensors: dict[str, Tensor] = {}

    def outline(value: Any, path: str) -> Any:
        if isinstance(value, Tensor | np.ndarray):
            name = f"{len(tensors)}{path}"
            tensors[name] = torch.as_tensor(value)
            return {"tensor" if isinstance(value, Tensor) else "array": name}
        if isinstance(value, Mapping):
            return {"dict": [[outline(key, path), outline(each, f"{path}/{key}")] for key, each in value.items()]}
        if isinstance(value, list | tuple):
            return {"list" if isinstance(value, list) else "tuple": [outline(each, path) for each in value]}
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, int | float | str):
            return value
        raise ConfigError(
            f"The state at {path} is a {type(value).__name__}, which a checkpoint cannot hold. "
            "Have state_dict() give tensors, numbers and text, in dictionaries and lists."
        )

    text = json.dumps(outline(state, ""))
    return tensors | {_OUTLINE: torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)}


def from_tensors(tensors: Mapping[str, Tensor]) -> Any:
    def restore(outline: Any) -> Any:
        if not isinstance(outline, dict):
            return outline
        ((kind, content),) = outline.items()
        if kind == "tensor":
            return tensors[content]
        if kind == "array":
            return tensors[content].numpy()
        if kind == "dict":
            return {restore(key): restore(value) for key, value in content}
        items = [restore(each) for each in content]
        return items if kind == "list" else tuple(items)

    return restore(json.loads(tensors[_OUTLINE].numpy().tobytes()))
