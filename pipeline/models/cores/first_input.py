"""A memory of an episode's first input, which a task often uses to say what is wanted."""

import torch
from torch import Tensor, nn

from pipeline.models.kernels import Linear, tanh


class FirstInput(nn.Module):
    """Keeps a summary of the first input unchanged. A summary of all zeros means that there has been no input yet.

    No gradient crosses the start of a rollout, so a recurrence would be slow to learn to keep it for many rollouts.
    """

    def __init__(self, input_size: int, size: int) -> None:
        super().__init__()
        self.size = size
        self.summary = Linear(input_size, size)
        nn.init.orthogonal_(self.summary.weight, gain=2)

    def forward(self, x: Tensor, kept: Tensor) -> Tensor:
        """Take one step: [B, input size] and [B, size] -> [B, size]."""
        return torch.where((kept != 0).any(dim=1, keepdim=True), kept, tanh(self.summary(x)))

    def unroll(
        self,
        x: Tensor,  # [T, B, input size]
        kept: Tensor,  # [B, size], from before row 0
        first: Tensor,  # [T, B] bool
    ) -> Tensor:  # [T, B, size]
        summaries = torch.cat([self(x[0], kept)[None], tanh(self.summary(x))])  # [1 + T, B, size]
        rows = torch.arange(1, len(summaries), device=x.device)
        sources = (rows[:, None] * first).cummax(dim=0).values  # [T, B]; 0 until an episode begins
        return summaries.gather(0, sources[..., None].expand(-1, -1, self.size))
