"""Encoders of a user's."""

from torch import nn


class Eyes(nn.Module):
    """As users write them: with layers that differ in training, and a key that it ignores."""

    def __init__(self, space):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(space["position"].shape[0], 8), nn.BatchNorm1d(8), nn.Dropout(0.5), nn.Tanh()
        )

    def forward(self, observation):
        return self.layers(observation["position"])


class Branching(nn.Module):
    def __init__(self, space):
        super().__init__()

    def forward(self, observation):
        return observation if observation.sum() > 0 else -observation


class Counting(nn.Module):
    """A trace takes its counter for a constant."""

    def __init__(self, space):
        super().__init__()
        self.calls = 0

    def forward(self, observation):
        self.calls += 1
        return observation + self.calls
