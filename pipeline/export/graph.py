"""The module that is exported: the network's own `act`, between raw observations and the environment's actions."""

import math
from collections.abc import Mapping

import numpy as np
import torch
from gymnasium.spaces import Box
from torch import Tensor, nn

from pipeline.envs.actions import ActionCodec
from pipeline.envs.spaces import Leaf, leaves_of
from pipeline.export.ports import Ports
from pipeline.models.interface import PolicyModel
from pipeline.models.layers import join

_IMPOSSIBLE = -1e9  # the logit of an illegal action


class GreedyStep(nn.Module):
    """Takes one tensor for each of `ports.inputs`, and gives one for each of `ports.outputs`."""

    def __init__(self, model: PolicyModel, ports: Ports) -> None:
        super().__init__()
        self.model = model
        self._ports = ports
        self._leaves = [
            (leaf.path, leaf.shape, torch_dtype(leaf.dtype))
            for leaf in leaves_of(model.spec.observation_space, "observation")
        ]
        self._codec = ActionCodec(model.spec.action_space)
        self.decoders = nn.ModuleList(_decoders(self._codec))

    def forward(self, inputs: list[Tensor]) -> list[Tensor]:
        ports = self._ports
        batch = inputs[0].shape[0]
        given = {port.name: tensor for port, tensor in zip(ports.inputs, inputs, strict=True)}
        observed = {port.path: given[port.name] for port in ports.observations}
        # The zeros stand for targets, which the network never looks at.
        observations = [
            observed[path].to(dtype) if path in observed else torch.zeros(batch, *shape, dtype=dtype)
            for path, shape, dtype in self._leaves
        ]
        mask = join([given[port.name].reshape(batch, -1).bool() for port in ports.mask]) if ports.mask else None
        memory = [given[port.name].reshape(batch, -1) for port in (*ports.state, *ports.reward)]
        arguments = observations, join(memory) if memory else torch.zeros(batch, 0), mask
        out, details = self.model.inspect(*arguments) if ports.distribution else (self.model.act(*arguments), {})
        states = out["state"].split([part.shape[1] for part in memory], dim=1)[: len(ports.state)] if memory else ()
        return [
            *(decoder(out["action"]) for decoder in self.decoders),
            *(out["value"] for _ in ports.value),
            *states,
            *(distribution_output(port.name, details, self._codec) for port in ports.distribution),
        ]


def distribution_output(name: str, details: Mapping[str, Tensor], codec: ActionCodec) -> Tensor:
    """Return `logits` in the order of an action mask, or the Gaussians' `mean` or `std` in the action's units."""
    if name == "logits":
        table = details["probabilities"]  # [B, choices, largest count]
        return join([table[:, at, :count] for at, count in enumerate(codec.choice_counts)]).log().clamp(min=_IMPOSSIBLE)
    offset, scale = (torch.tensor(values.tolist()) for values in codec.continuous_units())
    return details["mean"] * scale + offset if name == "mean" else details["std"] * scale


def torch_dtype(dtype: np.dtype | None) -> torch.dtype:
    return getattr(torch, np.dtype(dtype).name)


class _Decoder(nn.Module):
    """Turns flat actions, [B, size], into one leaf of the action space, [B, ...], as `ActionCodec` does in numpy."""

    def __init__(self, leaf: Leaf, start: int) -> None:
        super().__init__()
        self._columns = slice(start, start + math.prod(leaf.shape))
        self._shape = leaf.shape
        self._dtype = torch_dtype(leaf.space.dtype)

    def _pick(self, flat: Tensor) -> Tensor:
        return flat[:, self._columns].reshape(-1, *self._shape)


class _Choices(_Decoder):
    def __init__(self, leaf: Leaf, start: int) -> None:
        super().__init__(leaf, start)
        self.lowest = nn.Buffer(torch.tensor(leaf.choices()[0]))

    def forward(self, flat: Tensor) -> Tensor:
        return (self._pick(flat).long() + self.lowest).to(self._dtype)


class _Numbers(_Decoder):
    def __init__(self, leaf: Leaf, start: int) -> None:
        super().__init__(leaf, start)
        assert isinstance(leaf.space, Box)
        # Doubles only where the space needs them, since many runtimes have none.
        precision = np.float32 if self._dtype in (torch.float16, torch.float32) else np.float64
        self.offset, self.scale, self.low, self.high = (
            nn.Buffer(torch.tensor(array.astype(precision).reshape(leaf.shape)))
            for array in (*ActionCodec(leaf.space).continuous_units(), leaf.space.low, leaf.space.high)
        )

    def forward(self, flat: Tensor) -> Tensor:
        values = self._pick(flat).to(self.scale.dtype) * self.scale + self.offset
        if not self._dtype.is_floating_point:
            values = values.round()
        return values.maximum(self.low).minimum(self.high).to(self._dtype)


def _decoders(codec: ActionCodec) -> list[_Decoder]:
    decoders: list[_Decoder] = []
    starts = {_Choices: 0, _Numbers: len(codec.choice_counts)}
    for leaf in codec.leaves:
        kind = _Numbers if isinstance(leaf.space, Box) else _Choices
        decoders.append(kind(leaf, starts[kind]))
        starts[kind] += math.prod(leaf.shape)
    return decoders
