"""Attention over a window of past steps. The heads share their keys and values (Shazeer, 2019)."""

import math
from collections.abc import Sequence
from itertools import accumulate

import torch
from torch import Tensor, nn

from pipeline.config.arguments import whole_number
from pipeline.models.cores.interface import Core
from pipeline.models.cores.readout import GatedReadout
from pipeline.models.cores.widths import layer_widths
from pipeline.models.kernels import Linear
from pipeline.models.layout import require_state_fits
from pipeline.transport.caches import Cache

_MASKED = -1e9  # a score whose weight is exactly 0
_AGE_BIAS_SCALE = 10.0  # the biases are stored this much smaller, so that Adam can single out one age quickly
_WINDOWS_PER_CYCLE = 256  # the step count goes round in a long episode, since float32 cannot count for ever


class AttentionStack(Core):
    """Layers whose state is a cache of `window` entries, each a key and a value, and then the episode's step count.

    The entry of step t is in place t modulo `window`, so a step changes one entry of each cache.
    """

    places: Tensor

    def __init__(self, input_size: int, widths: Sequence[int] = (256,), window: int = 64, heads: int = 4) -> None:
        super().__init__()
        self._widths = layer_widths(widths, multiple_of=4)
        self._window = whole_number("model.memory.window", window, least=1)
        heads = whole_number("model.memory.heads", heads, least=1)
        self.state_size = sum(self.state_parts().values())
        require_state_fits(self.state_size)
        sizes = [input_size, *self._widths]
        self._layers = [
            _Layer(inputs, width, self._window, heads) for inputs, width in zip(sizes, self._widths, strict=False)
        ]
        self.layers = nn.ModuleList(self._layers)
        self.register_buffer("places", torch.arange(self._window), persistent=False)
        self.output_size = self._widths[-1]

    def state_parts(self) -> dict[str, int]:
        return {f"cache{layer}": self._window * width for layer, width in enumerate(self._widths)} | {"step": 1}

    def caches(self) -> list[Cache]:
        starts = accumulate((self._window * width for width in self._widths[:-1]), initial=0)
        step_index = self.state_size - 1
        return [
            Cache(start, self._window, width, step_index) for start, width in zip(starts, self._widths, strict=True)
        ]

    def forward(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        output, update = self.update(x, state)
        *entries, next_step = update.split([*self._widths, 1], dim=1)
        caches, step = self._split(state)
        is_replaced = (self.places == step[:, None] % self._window)[..., None]  # [B, window, 1]
        next_caches = [
            torch.where(is_replaced, entry[:, None], cache).flatten(1)
            for entry, cache in zip(entries, caches, strict=True)
        ]
        return output, torch.cat([*next_caches, next_step], dim=1)

    def update(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        caches, step = self._split(state)
        ages = (step[:, None] - 1 - self.places) % self._window + 1  # [B, window]
        hidden = ages > step[:, None]
        entries = []
        for layer, cache in zip(self._layers, caches, strict=True):
            queries, entry = layer.project(x, step)
            x = layer.read(x[:, None], queries[:, None], cache, ages[:, None], hidden[:, None])[:, 0]
            entries.append(entry)
        return x, torch.cat([*entries, self._wrapped(step + 1)[:, None].to(state.dtype)], dim=1)

    def unroll(self, x: Tensor, state: Tensor, first: Tensor) -> Tensor:
        caches, step = self._split(state)
        steps = self._steps(step, first)  # [B, T]
        oldest_first = ((step[:, None] + self.places) % self._window)[..., None]  # [B, window, 1]
        x = x.transpose(0, 1)  # [B, T, size]
        for layer, cache in zip(self._layers, caches, strict=True):
            queries, entries = layer.project(x, steps)
            entries = torch.cat([cache.gather(1, oldest_first.expand_as(cache)), entries], dim=1)
            x = self._read_in_blocks(layer, x, queries, entries, steps)
        return x.transpose(0, 1).contiguous()

    def _read_in_blocks(
        self,
        layer: "_Layer",
        x: Tensor,  # [B, T, size]
        queries: Tensor,  # [B, T, heads, width / 2]
        entries: Tensor,  # [B, window + T, width]
        steps: Tensor,  # [B, T]
    ) -> Tensor:  # [B, T, width]
        """Read for some rows at a time, so that the cost grows with T and not with its square."""
        block = max(self._window, 32)
        outputs = []
        for start in range(0, x.shape[1], block):
            rows = slice(start, start + block)
            count = steps[:, rows].shape[1]
            columns = torch.arange(self._window + count, device=x.device)
            ages = columns[self._window :, None] - columns  # [rows, window + rows]
            hidden = (ages < 1) | (ages > steps[:, rows, None].clamp(max=self._window))
            near = entries[:, start : start + self._window + count]
            outputs.append(layer.read(x[:, rows], queries[:, rows], near, ages.clamp(1, self._window)[None], hidden))
        return torch.cat(outputs, dim=1)

    def _split(self, state: Tensor) -> tuple[list[Tensor], Tensor]:
        """Return each layer's cache, [B, window, width], and the step count, [B] int64."""
        *caches, step = state.split(list(self.state_parts().values()), dim=1)
        return [cache.unflatten(1, (self._window, -1)) for cache in caches], step[:, 0].long()

    def _steps(self, step: Tensor, first: Tensor) -> Tensor:
        """Return the step count before each row, [B, T], from the count before row 0."""
        rows = torch.arange(len(first), device=first.device)
        starts = torch.where(first.T, rows, -step[:, None]).cummax(dim=1).values
        return self._wrapped(rows - starts)

    def _wrapped(self, steps: Tensor) -> Tensor:
        cycle = self._window * _WINDOWS_PER_CYCLE
        return torch.minimum(steps, cycle + steps % cycle)


class _Layer(nn.Module):
    """Attention that can find a step by what it held, by its place in the episode, or by its age."""

    frequencies: Tensor

    def __init__(self, input_size: int, width: int, window: int, heads: int) -> None:
        super().__init__()
        self._key_size = width // 2
        periods = torch.logspace(math.log10(3), math.log10(4 * window), width // 4)
        self.register_buffer("frequencies", 2 * math.pi / periods, persistent=False)
        self.query = Linear(input_size + self._key_size, heads * self._key_size)
        self.entry = Linear(input_size, width)
        self.age_bias = nn.Parameter(torch.zeros(heads, window))
        self.readout = GatedReadout(heads * self._key_size, input_size, width)

    def project(self, x: Tensor, steps: Tensor) -> tuple[Tensor, Tensor]:
        """Map [..., size] and [...] to queries, [..., heads, width / 2], and entries of the cache, [..., width]."""
        angles = steps[..., None] * self.frequencies
        position = torch.cat([angles.sin(), angles.cos()], dim=-1)
        queries = self.query(torch.cat([x, position], dim=-1)).unflatten(-1, (-1, self._key_size))
        keys, values = self.entry(x).chunk(2, dim=-1)
        # With the usual square root, attention starts so even that a reward says little about where to look.
        return queries / self._key_size**0.25, torch.cat([keys + position, values], dim=-1)

    def read(
        self,
        x: Tensor,  # [B, Q, size]
        queries: Tensor,  # [B, Q, heads, width / 2]
        entries: Tensor,  # [B, K, width]
        ages: Tensor,  # [B or 1, Q, K], from 1 to the window
        hidden: Tensor,  # [B, Q, K] bool: the entry is not among this episode's last `window` steps
    ) -> Tensor:  # [B, Q, width]
        keys, values = entries.chunk(2, dim=-1)
        by_age = (self.age_bias * _AGE_BIAS_SCALE).T.contiguous()
        bias = by_age.index_select(0, ages.flatten() - 1).unflatten(0, ages.shape).transpose(2, 3)
        scores = (queries.flatten(1, 2) @ keys.transpose(1, 2)).unflatten(1, queries.shape[1:3])  # [B, Q, heads, K]
        weights = (scores + bias + hidden[:, :, None] * _MASKED).softmax(dim=-1)
        found = (weights.flatten(1, 2) @ values).reshape(*x.shape[:2], -1)
        return self.readout(found * ~hidden.all(dim=-1, keepdim=True), x)  # an episode's first step has no past
