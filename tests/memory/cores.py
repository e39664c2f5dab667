"""Memory cores as users write them, sound and broken."""

import torch
from torch import nn


class Leaky(nn.Module):
    def __init__(self, input_size, width=8):
        super().__init__()
        self.write, self.gate = nn.Linear(input_size, width), nn.Linear(input_size, width)
        self.output_size, self.state_size = input_size + width, width

    def forward(self, x, state):
        state = state.lerp(self.write(x).tanh(), self.gate(x).sigmoid())
        return torch.cat([x, state], dim=-1), state


class Unrolling(Leaky):
    calls = 0

    def unroll(self, x, state, first):
        Unrolling.calls += 1
        outputs = []
        for inputs, reset in zip(x, first, strict=True):
            output, state = self(inputs, state * ~reset[:, None])
            outputs.append(output)
        return torch.stack(outputs)


class UsesSpareRows(Unrolling):
    calls = 0

    def unroll_with_spare_rows(self, x, state, first):
        UsesSpareRows.calls += 1
        is_spare = torch.cat([first[1:], torch.zeros_like(first[:1])])
        return self.unroll(x, state, first).masked_fill(is_spare[..., None], 7)


class WastesOtherRows(Unrolling):
    def unroll_with_spare_rows(self, x, state, first):
        return self.unroll(x, state, first).masked_fill(first[..., None], 7)


class SpoilsSpareRows(UsesSpareRows):
    def unroll_with_spare_rows(self, x, state, first):
        outputs = super().unroll_with_spare_rows(x, state, first)
        return outputs.masked_fill(outputs == 7, torch.nan)


class CountsInPlace(nn.Module):
    recordable = True
    state_size = 1

    def __init__(self, input_size):
        super().__init__()
        self.output_size = input_size + 1

    def forward(self, x, state):
        state += 1
        return torch.cat([x, state], dim=-1), state


class NeverResets(Unrolling):
    def unroll(self, x, state, first):
        return super().unroll(x, state, torch.zeros_like(first))


class MissesTheFirstReset(Unrolling):
    def unroll(self, x, state, first):
        return super().unroll(x, state, torch.cat([torch.zeros_like(first[:1]), first[1:]]))


class StartsFromZero(Unrolling):
    def unroll(self, x, state, first):
        return super().unroll(x, torch.zeros_like(state), first)


class UnrollsToAPair(Unrolling):
    def unroll(self, x, state, first):
        return super().unroll(x, state, first), state


class GrowsItsState(Leaky):
    def forward(self, x, state):
        output, state = super().forward(x, state)
        return output, torch.cat([state, state], dim=-1)


class WrongOutput(Leaky):
    def forward(self, x, state):
        _, state = super().forward(x, state)
        return state, state


class OnlyAnOutput(Leaky):
    def forward(self, x, state):
        return super().forward(x, state)[0]


class Sizeless(nn.GRUCell):
    def __init__(self, input_size):
        super().__init__(input_size, 8)


class MisstatesItsWidth(Leaky):
    def __init__(self, input_size):
        super().__init__(input_size)
        self.state_size = 4


class Squeezes(Leaky):
    def forward(self, x, state):
        output, state = super().forward(x, state)
        return output.squeeze(), state


class MixesRows(Leaky):
    def forward(self, x, state):
        return super().forward(x - x.mean(0), state)


class HidesBehindZeros(NeverResets):
    def __init__(self, input_size):
        super().__init__(input_size)
        self.scale = nn.Parameter(torch.zeros(self.output_size))

    def forward(self, x, state):
        output, state = super().forward(x, state)
        return output * self.scale, state
