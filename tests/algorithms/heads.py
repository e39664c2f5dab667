"""Auxiliary heads and an optimiser, as users write them."""

import torch
from torch import nn


class Head(nn.Module):
    def __init__(self, sizes):
        super().__init__()


class Witness(Head):
    def loss(self, features, rows):
        self.seen = features, rows
        return 0 * features.entropy


class PullValue(Head):
    def loss(self, features, rows):
        return (features.value - 3).square()


class PayFor(nn.Module):
    def __init__(self, sizes, action):
        super().__init__()
        self.action, self.calls = action, 0

    def bonus(self, features, rows):
        assert rows.advantage is None and rows.returns is None and not torch.is_grad_enabled()
        self.calls += 1
        return 2.0 * (rows.action[..., 0] == self.action)


class MeanBonus(Head):
    def bonus(self, features, rows):
        return rows.reward.mean()


class NanBonus(Head):
    def bonus(self, features, rows):
        return rows.reward * torch.nan


def two_rates(parameters, lr):
    groups = [{"params": parameters[:1], "lr": 10 * lr}, {"params": parameters[1:]}]
    return torch.optim.SGD(groups, lr=lr, momentum=0.9)
