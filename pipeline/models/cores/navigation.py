"""The recurrent core of Mirowski et al. (2017), which is also told what the agent last did and got."""

import torch
from torch import Tensor, nn

from pipeline.envs.actions import ActionCodec
from pipeline.models.cores.lstm import LSTMStack


class LastStep(nn.Module):
    """The previous action and reward. They travel at the end of an agent's state, so a reset zeroes them too."""

    offsets: Tensor

    def __init__(self, codec: ActionCodec) -> None:
        super().__init__()
        counts = torch.tensor(codec.choice_counts, dtype=torch.int64)
        self.register_buffer("offsets", counts.cumsum(0) - counts, persistent=False)
        self._choices, self._values = len(codec.choice_counts), sum(codec.choice_counts)

    def forward(self, action: Tensor, reward: Tensor) -> Tensor:
        """[..., action size] flat, and [...] -> [..., one-hot choices + continuous size + 1]."""
        one_hot = action.new_zeros(*action.shape[:-1], self._values)
        one_hot.scatter_(-1, action[..., : self._choices].long() + self.offsets, 1.0)
        return torch.cat([one_hot, action[..., self._choices :].clamp(-1, 1), reward[..., None]], dim=-1)

    def before_each(
        self,
        initial: Tensor,  # [B, P], from before row 0
        action: Tensor,  # [T, B, action size]
        reward: Tensor,  # [T, B]
        first: Tensor,  # [T, B] bool
    ) -> Tensor:  # [T, B, P]
        return torch.cat([initial[None], self(action[:-1], reward[:-1])]) * ~first[..., None]


class NavigationCore(nn.Module):
    """Lower LSTMs get the encoding and the reward. The last gets the encoding, their output, velocity and action."""

    def __init__(self, encoding: int, velocity: int, last_step: int, widths: list[int]) -> None:
        super().__init__()
        self._inputs = [encoding, velocity, last_step - 1, 1]
        self._states = [2 * sum(widths[:-1]), 2 * sum(widths[-1:])]
        self.lower = LSTMStack(encoding + 1, widths[:-1])
        self.upper = LSTMStack(encoding + self.lower.outputs + velocity + last_step - 1, widths[-1:])
        self.outputs = self.upper.outputs

    def forward(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """`x` is the encoder's features and then the last step. Otherwise as in `LSTMStack`."""
        (encoding, velocity, action, reward), (lower, upper) = self._split(x), state.split(self._states, dim=1)
        below, lower = self.lower(torch.cat([encoding, reward], dim=-1), lower)
        output, upper = self.upper(torch.cat([encoding, below, velocity, action], dim=-1), upper)
        return output, torch.cat([lower, upper], dim=1)

    def unroll(self, x: Tensor, state: Tensor, first: Tensor, spare_rows: bool) -> Tensor:
        (encoding, velocity, action, reward), (lower, upper) = self._split(x), state.split(self._states, dim=1)
        below = self.lower.unroll(torch.cat([encoding, reward], dim=-1), lower, first, spare_rows)
        return self.upper.unroll(torch.cat([encoding, below, velocity, action], dim=-1), upper, first, spare_rows)

    def _split(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        encoding, velocity, action, reward = x.split(self._inputs, dim=-1)
        return encoding, velocity, action, reward.sign() * reward.abs().log1p()  # a raw 100 would saturate every gate
