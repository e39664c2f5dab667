"""The previous action and reward, as inputs of a core."""

import torch
from torch import Tensor, nn

from pipeline.envs.actions import ActionCodec
from pipeline.models.layout import PREVIOUS_REWARD


class PreviousStep(nn.Module):
    """Encodes an action and a reward. They travel at the end of an agent's state, so a reset zeroes them too."""

    offsets: Tensor

    def __init__(self, codec: ActionCodec) -> None:
        super().__init__()
        counts = torch.tensor(codec.choice_counts, dtype=torch.int64)
        self.register_buffer("offsets", counts.cumsum(0) - counts, persistent=False)
        self._choices = len(codec.choice_counts)
        self._one_hot_size = sum(codec.choice_counts)
        self.action_size = self._one_hot_size + codec.continuous_size
        self.size = self.action_size + 1

    def state_parts(self) -> dict[str, int]:
        return {"previous_action": self.action_size, PREVIOUS_REWARD: 1}

    def forward(self, action: Tensor, reward: Tensor) -> Tensor:
        """Encode one step: [..., action size] flat, and [...] -> [..., size]."""
        one_hot = action.new_zeros(*action.shape[:-1], self._one_hot_size)
        one_hot.scatter_(-1, action[..., : self._choices].long() + self.offsets, 1.0)
        return torch.cat([one_hot, action[..., self._choices :].clamp(-1, 1), reward[..., None]], dim=-1)

    def before_each(
        self,
        initial: Tensor,  # [B, size], from before row 0
        action: Tensor,  # [T, B, action size]
        reward: Tensor,  # [T, B]
        first: Tensor,  # [T, B] bool
    ) -> Tensor:  # [T, B, size]
        """Encode the step that came before each row of a sequence."""
        return torch.cat([initial[None], self(action[:-1], reward[:-1])]) * ~first[..., None]
