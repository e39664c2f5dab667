"""The previous action and reward, as inputs of a core."""

import torch
from torch import Tensor, nn

from pipeline.envs.actions import ActionCodec
from pipeline.models.layout import PREVIOUS_REWARD


class PreviousStep(nn.Module):
    """Encodes an action, a reward or both. They travel at the end of an agent's state, so a reset zeroes them too."""

    offsets: Tensor

    def __init__(self, codec: ActionCodec, with_action: bool, with_reward: bool) -> None:
        super().__init__()
        counts = torch.tensor(codec.choice_counts, dtype=torch.int64)
        self.register_buffer("offsets", counts.cumsum(0) - counts, persistent=False)
        self._choices = len(codec.choice_counts)
        self._one_hot_size = sum(codec.choice_counts)
        self.action_size = self._one_hot_size + codec.continuous_size if with_action else 0
        self.reward_size = int(with_reward)
        self.size = self.action_size + self.reward_size

    def state_parts(self) -> dict[str, int]:
        parts = {"previous_action": self.action_size, PREVIOUS_REWARD: self.reward_size}
        return {name: width for name, width in parts.items() if width}

    def forward(self, action: Tensor, reward: Tensor) -> Tensor:
        """Encode one step: [..., action size] flat, and [...] -> [..., size]."""
        parts = []
        if self.action_size:
            one_hot = action.new_zeros(*action.shape[:-1], self._one_hot_size)
            one_hot.scatter_(-1, action[..., : self._choices].long() + self.offsets, 1.0)
            parts += [one_hot, action[..., self._choices :].clamp(-1, 1)]
        if self.reward_size:
            parts.append(reward[..., None])
        return torch.cat(parts, dim=-1)

    def appended_to(self, encoded: Tensor, previous: Tensor) -> Tensor:
        """Return a core's input: [..., F] and [..., size] -> [..., F + size]."""
        if not self.reward_size:
            return torch.cat([encoded, previous], dim=-1)
        action, reward = previous.split([self.action_size, 1], dim=-1)
        squashed = reward.sign() * reward.abs().log1p()  # a raw 100 would saturate every gate
        return torch.cat([encoded, action, squashed], dim=-1)

    def before_each(
        self,
        initial: Tensor,  # [B, size], from before row 0
        action: Tensor,  # [T, B, action size]
        reward: Tensor,  # [T, B]
        first: Tensor,  # [T, B] bool
    ) -> Tensor:  # [T, B, size]
        """Encode the step that came before each row of a sequence."""
        return torch.cat([initial[None], self(action[:-1], reward[:-1])]) * ~first[..., None]
