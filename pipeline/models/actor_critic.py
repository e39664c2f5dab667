"""The actor-critic network, one step at a time for acting and over sequences for learning."""

from dataclasses import replace
from typing import NamedTuple

from torch import Tensor, nn

from pipeline.envs.actions import ActionCodec
from pipeline.models.auxiliary import Features, Heads, PolicyFeatures
from pipeline.models.backbone import Backbone, TowerOutput
from pipeline.models.distributions import Distribution, PolicyHead
from pipeline.models.interface import Outputs
from pipeline.models.layers import initialized
from pipeline.models.layout import CRITIC_STATE
from pipeline.models.normalizers import RunningMoments
from pipeline.models.spec import ModelSpec


class Prediction(NamedTuple):
    """The result of one step."""

    action: Tensor  # [B, action size], flat
    log_prob: Tensor  # [B]
    value: Tensor  # [B], in the rewards' units
    state: Tensor  # [B, S]


class Unrolled(NamedTuple):
    """The result of a batch of sequences."""

    policy: Distribution  # over the T * B rows
    values: Tensor  # [T, B], normalised
    features: Features


class ActorCritic(Backbone):
    """A policy head on the first tower and a value head on the last, with any auxiliary heads."""

    def __init__(self, spec: ModelSpec) -> None:
        config = spec.config
        is_shared = config.shared_encoder and not config.critic_has_own_inputs
        super().__init__(spec, [""] if is_shared else ["", CRITIC_STATE], extras={"log_prob": ()})
        prefers_spare_rows = self._towers[0].core.prefers_spare_rows
        self.layout = replace(self.layout, caches=self.caches(), prefers_spare_rows=prefers_spare_rows)
        self.policy_head = PolicyHead(
            self.feature_size,
            ActionCodec(spec.action_space),
            config.initial_std,
            config.distribution,
            config.state_dependent_std,
        )
        self.value_head = initialized(nn.Linear(self._towers[-1].core.output_size, 1), gain=0.1)
        self.returns = RunningMoments(())  # stays the identity unless it is updated
        self.auxiliary = Heads(spec.extensions.heads, self.sizes)

    def forward(
        self, observations: list[Tensor], state: Tensor, mask: Tensor | None = None, noise: Tensor | None = None
    ) -> Prediction:
        prediction, _, _ = self._step(observations, state, mask, noise)
        return prediction

    def act(
        self, observations: list[Tensor], state: Tensor, mask: Tensor | None = None, noise: Tensor | None = None
    ) -> Outputs:
        return self(observations, state, mask, noise)._asdict()

    def inspect(
        self, observations: list[Tensor], state: Tensor, mask: Tensor | None = None, noise: Tensor | None = None
    ) -> tuple[Outputs, Outputs]:
        """Act, and also return the whole distribution and the auxiliary heads' predictions."""
        prediction, policy, tower = self._step(observations, state, mask, noise)
        return prediction._asdict(), policy.describe() | self.auxiliary.predictions(self.head_inputs(tower))

    def unroll(
        self,
        observations: list[Tensor],  # [T, B, ...] per leaf
        state: Tensor,  # [B, S], from before row 0
        mask: Tensor | None,  # [T, B, choices' values] bool
        first: Tensor,  # [T, B] bool
        spare_rows: bool,
        taken: tuple[Tensor, Tensor] | None = None,  # the rows' actions and rewards, if the core takes them
    ) -> Unrolled:
        towers = self.unroll_towers(observations, state, first, spare_rows, taken)
        policy = self.policy_head(towers[0].features.flatten(0, 1), None if mask is None else mask.flatten(0, 1))
        return Unrolled(policy, self.value_head(towers[-1].features).squeeze(-1), self.head_inputs(towers[0]))

    def policy_features(self, unrolled: Unrolled, action: Tensor) -> PolicyFeatures:
        """Return all that heads may read of some sequences, in which these flat actions were taken."""
        policy, values, features = unrolled
        log_probs = policy.log_prob(action.flatten(0, 1)).view_as(values)
        entropies = policy.entropy().reshape_as(values)
        scale = self.returns.scale.clone()  # it changes before the backward pass
        in_reward_units = self.returns.shift + values * scale
        return PolicyFeatures(*features).with_policy(policy, log_probs, entropies, in_reward_units)

    def _step(
        self, observations: list[Tensor], state: Tensor, mask: Tensor | None, noise: Tensor | None
    ) -> tuple[Prediction, Distribution, TowerOutput]:
        towers, states = self.step_towers(observations, state)
        policy = self.policy_head(towers[0].features, mask)
        action = policy.mode() if noise is None else policy.sample(noise)
        value = self.returns.undo(self.value_head(towers[-1].features)[:, 0])
        return Prediction(action, policy.log_prob(action), value, self.next_state(states, action)), policy, towers[0]
