"""W2's encoder and core as a user would hand them in, and a head."""

from gymnasium.spaces import Box
from torch import Tensor, nn

from pipeline.models.auxiliary import Features, Rows, Sizes
from pipeline.models.cores.lstm import LSTMStack


class Encoder(nn.Sequential):
    recordable = True

    def __init__(self, observation_space: Box) -> None:
        super().__init__(nn.Linear(observation_space.shape[0], 64), nn.Tanh())


class Core(nn.Module):
    recordable = True

    def __init__(self, input_size: int) -> None:
        super().__init__()
        self.lstm = LSTMStack(input_size, [256])
        self.output_size = self.lstm.output_size
        self.state_size = self.lstm.state_size

    def forward(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        return self.lstm(x, state)

    def unroll_with_spare_rows(self, x: Tensor, state: Tensor, first: Tensor) -> Tensor:
        return self.lstm.unroll_with_spare_rows(x, state, first)


class RewardHead(nn.Module):
    recordable = True

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.layer = nn.Linear(sizes.core, 1)

    def loss(self, features: Features, rows: Rows) -> Tensor:
        return (self.layer(features.core)[..., 0] - rows.reward).square()
