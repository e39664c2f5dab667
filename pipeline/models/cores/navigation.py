"""The recurrent core of Mirowski et al. (2017), which is also told what the agent last did and got."""

from collections.abc import Callable

import torch
from torch import Tensor

from pipeline.models.cores.interface import Core
from pipeline.models.cores.lstm import LSTMStack, lstm_state_parts

_Unroll = Callable[[LSTMStack, Tensor, Tensor, Tensor], Tensor]


class NavigationCore(Core):
    """Two stacks of LSTMs, which see different parts of the input.

    Lower LSTMs get the encoding and the reward. The last gets the encoding, their output, the velocity and the action.
    The input is the encoding, the velocity, the previous action and the previous reward, side by side.
    """

    def __init__(
        self, encoding: int, velocity: int, previous_action: int, previous_reward: int, widths: list[int]
    ) -> None:
        super().__init__()
        self._widths = list(widths)
        self._input_sizes = [encoding, velocity, previous_action, previous_reward]
        self.lower = LSTMStack(encoding + previous_reward, widths[:-1])
        self.upper = LSTMStack(encoding + self.lower.output_size + velocity + previous_action, widths[-1:])
        self.output_size = self.upper.output_size
        self.prefers_spare_rows = self.upper.prefers_spare_rows
        self.state_size = self.lower.state_size + self.upper.state_size

    def state_parts(self) -> dict[str, int]:
        return lstm_state_parts(self._widths)

    def forward(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        encoding, velocity, action, reward = self._split_input(x)
        lower_state, upper_state = self._split_state(state)
        below, lower_state = self.lower(torch.cat([encoding, reward], dim=-1), lower_state)
        output, upper_state = self.upper(torch.cat([encoding, below, velocity, action], dim=-1), upper_state)
        return output, torch.cat([lower_state, upper_state], dim=1)

    def unroll(self, x: Tensor, state: Tensor, first: Tensor) -> Tensor:
        return self._unroll_stacks(LSTMStack.unroll, x, state, first)

    def unroll_with_spare_rows(self, x: Tensor, state: Tensor, first: Tensor) -> Tensor:
        return self._unroll_stacks(LSTMStack.unroll_with_spare_rows, x, state, first)

    def _unroll_stacks(self, unroll: _Unroll, x: Tensor, state: Tensor, first: Tensor) -> Tensor:
        encoding, velocity, action, reward = self._split_input(x)
        lower_state, upper_state = self._split_state(state)
        below = unroll(self.lower, torch.cat([encoding, reward], dim=-1), lower_state, first)
        return unroll(self.upper, torch.cat([encoding, below, velocity, action], dim=-1), upper_state, first)

    def _split_input(self, x: Tensor) -> tuple[Tensor, ...]:
        return x.split(self._input_sizes, dim=-1)

    def _split_state(self, state: Tensor) -> tuple[Tensor, ...]:
        return state.split([self.lower.state_size, self.upper.state_size], dim=1)
