"""SAC's networks: an actor, which is all that predictors get, and twin critics."""

import math
from dataclasses import replace
from itertools import pairwise

import torch
from torch import Tensor, nn

from pipeline.envs.actions import ActionCodec
from pipeline.errors import ConfigError
from pipeline.models.auxiliary import Heads
from pipeline.models.backbone import Backbone, TowerOutput
from pipeline.models.continuous import SquashedGaussians
from pipeline.models.distributions import PolicyHead
from pipeline.models.interface import Outputs, PolicyModel
from pipeline.models.layers import mlp
from pipeline.models.normalizers import AllReduce, RunningMoments
from pipeline.models.spec import ModelSpec

_CRITICS = 2
_MOST_TERMS = 100  # that a discounted sum counts as, so that it is finite without a discount too


class SoftActor(Backbone):
    """An MLP on the tower's output. The critics read that output too, and only their loss trains the tower.

    So one stored state serves both. Without a core the tower has no MLP, and the critics see the observation itself.
    """

    def __init__(self, spec: ModelSpec) -> None:
        config = spec.config
        super().__init__(spec if config.has_core else replace(spec, config=replace(config, hidden=[])))
        self.spec = spec
        self.layout = replace(self.layout, caches=self.caches())
        self._has_core = config.has_core
        self.summary_size = self.feature_size + (self.core_input_size if config.has_core else 0)
        widths = [self.summary_size, *config.hidden]
        self.hidden = mlp(widths, config.activation)
        codec = ActionCodec(spec.action_space)
        self.policy_head = PolicyHead(widths[-1], codec, config.initial_std, "tanh", config.state_dependent_std)
        self.auxiliary = Heads(spec.extensions.heads, self.sizes)

    def summary(self, tower: TowerOutput) -> Tensor:
        """Return what the actor and the critics know of the present and the past, [..., summary_size]."""
        return torch.cat([tower.encoded, tower.features], dim=-1) if self._has_core else tower.features

    def policy(self, summary: Tensor) -> SquashedGaussians:
        return self.policy_head(self.hidden(summary), None)

    def step(
        self, observations: list[Tensor], state: Tensor, noise: Tensor | None
    ) -> tuple[Outputs, SquashedGaussians, TowerOutput]:
        """Act. The value is 0, since that is the critics' to give."""
        (tower,), states = self.step_towers(observations, state)
        policy = self.policy(self.summary(tower))
        action = policy.mode() if noise is None else policy.sample(noise)
        outputs = {"action": action, "value": torch.zeros_like(action[:, 0]), "state": self.next_state(states, action)}
        return outputs, policy, tower

    def act(
        self, observations: list[Tensor], state: Tensor, mask: Tensor | None = None, noise: Tensor | None = None
    ) -> Outputs:
        outputs, _, _ = self.step(observations, state, noise)
        return outputs

    def inspect(
        self, observations: list[Tensor], state: Tensor, mask: Tensor | None = None, noise: Tensor | None = None
    ) -> tuple[Outputs, Outputs]:
        outputs, policy, tower = self.step(observations, state, noise)
        return outputs, self.details(policy, tower)

    def details(self, policy: SquashedGaussians, tower: TowerOutput) -> Outputs:
        return policy.describe() | self.auxiliary.predictions(self.head_inputs(tower))


class TwinCritics(nn.Module):
    """Two MLPs with ReLUs, whose layers are stacked so that one operation computes both.

    Their outputs count in `unit`. To reach hundreds by its weights alone, a critic would saturate the core before it.
    """

    unit: Tensor

    def __init__(self, input_size: int, hidden: list[int]) -> None:
        super().__init__()
        self.weights = nn.ParameterList()
        self.biases = nn.ParameterList()
        for inputs, outputs in pairwise([input_size, *hidden, 1]):
            bound = 1 / math.sqrt(inputs)  # as in nn.Linear
            self.weights.append(torch.empty(_CRITICS, inputs, outputs).uniform_(-bound, bound))
            self.biases.append(torch.empty(_CRITICS, 1, outputs).uniform_(-bound, bound))
        self.reward_moments = RunningMoments(())
        self.register_buffer("unit", torch.ones(()))

    @torch.no_grad()
    def fit_unit(self, rewards: Tensor, valid: Tensor, gamma: float, all_reduce: AllReduce | None) -> None:
        """Add rewards, [N], and make the unit the size of a discounted sum of independent ones, or at least 1."""
        moments = self.reward_moments
        moments.update(rewards, valid, all_reduce)
        terms = 1 / max(1 - gamma**2, 1 / _MOST_TERMS)
        self.change_unit(((moments.variance + moments.mean.square()) * terms).sqrt().clamp(min=1))

    @torch.no_grad()
    def change_unit(self, unit: Tensor) -> None:
        """Rescale the last layer too, so that every Q stays as it is (PopArt; van Hasselt et al., 2016)."""
        for last in (self.weights[-1], self.biases[-1]):
            last.mul_(self.unit / unit)
        self.unit.copy_(unit)

    def forward(self, summary: Tensor, action: Tensor, frozen: bool = False) -> Tensor:
        """Map [B, size] and [B, action size] to [2, B]. If `frozen`, no gradient goes to the critics' weights."""
        x = torch.cat([summary, action], dim=-1).expand(_CRITICS, -1, -1)
        *hidden, (last_weight, last_bias) = (
            (weight.detach(), bias.detach()) if frozen else (weight, bias)
            for weight, bias in zip(self.weights, self.biases, strict=True)
        )
        for weight, bias in hidden:
            x = torch.bmm(x, weight).add_(bias).relu_()
        q = (x * last_weight.mT).sum(-1) + last_bias[:, 0]  # a product with one column is several times slower
        return q * self.unit


class SoftActorCritic(PolicyModel):
    """The whole of a trained policy, whose `value` is the smaller critic's Q of the action."""

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__(spec)
        codec = ActionCodec(spec.action_space)
        if codec.choice_counts or not codec.is_bounded:
            cure = "Use algo=r2d2 or algo=appo" if codec.choice_counts else "Give it bounds, or use algo=appo"
            raise ConfigError(
                f"algo=sac needs continuous actions with finite bounds, and the action space is {spec.action_space}. "
                f"{cure}."
            )
        if spec.config.distribution != "tanh":
            raise ConfigError(f"algo=sac cannot use model.distribution={spec.config.distribution}. Set it to tanh.")
        self.actor = SoftActor(spec)
        self.layout = self.actor.layout
        self.critics = TwinCritics(self.actor.summary_size + codec.size, spec.config.critic_hidden)
        # The logarithm of its ratio to algo.initial_temperature. It is in a module so that it follows the actor.
        self.temperature = nn.ParameterDict({"log_ratio": torch.zeros(())})

    @property
    def acting_part(self) -> SoftActor:
        return self.actor

    def act(
        self, observations: list[Tensor], state: Tensor, mask: Tensor | None = None, noise: Tensor | None = None
    ) -> Outputs:
        outputs, _, tower = self.actor.step(observations, state, noise)
        return self._with_value(outputs, tower)

    def inspect(
        self, observations: list[Tensor], state: Tensor, mask: Tensor | None = None, noise: Tensor | None = None
    ) -> tuple[Outputs, Outputs]:
        outputs, policy, tower = self.actor.step(observations, state, noise)
        return self._with_value(outputs, tower), self.actor.details(policy, tower)

    def _with_value(self, outputs: Outputs, tower: TowerOutput) -> Outputs:
        return outputs | {"value": self.critics(self.actor.summary(tower), outputs["action"]).amin(0)}
