"""R2D2's network: duelling Q-values (Wang et al., 2016), which are learnt on a compressed scale."""

import math
from dataclasses import dataclass, replace
from itertools import accumulate

import torch
from torch import Tensor, nn

from pipeline.config.schema import AlgoConfig
from pipeline.envs.actions import ActionCodec
from pipeline.errors import ConfigError
from pipeline.models.auxiliary import Heads
from pipeline.models.backbone import Backbone, TowerOutput
from pipeline.models.interface import Outputs
from pipeline.models.kernels import Linear
from pipeline.models.layers import initialized
from pipeline.models.spec import ModelSpec

_LINEAR_SHARE = 1e-3  # of the rescaling, which keeps its inverse from growing too steep
_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples, modulo 1, spread evenly however many are taken


def rescale(values: Tensor) -> Tensor:
    """Compress values, in place of clipping rewards (Pohlen et al., 2018)."""
    return values.sign() * ((values.abs() + 1).sqrt() - 1) + _LINEAR_SHARE * values


def unrescale(rescaled: Tensor) -> Tensor:
    """Invert `rescale`. The root is in the form that subtracts no two close numbers."""
    shifted = rescaled.abs() + (1 + _LINEAR_SHARE)
    root = 2 * shifted / ((1 + 4 * _LINEAR_SHARE * shifted).sqrt() + 1)
    return rescaled.sign() * (root.square() - 1)


@dataclass
class QValues:
    """Rescaled Q-values. An action of several choices has the sum of their advantages (Tavakoli et al., 2018)."""

    value: Tensor  # [...]
    advantages: Tensor  # [..., choices, largest count], with a mean of 0 over each choice's legal values
    legal: Tensor  # like `advantages`, bool

    def of(self, action: Tensor) -> Tensor:
        """Return the Q-value of flat actions: [..., choices] -> [...]."""
        return self.value + self.advantages.gather(-1, action.long()[..., None]).sum((-2, -1))

    def greedy(self) -> Tensor:
        return self.advantages.where(self.legal, -math.inf).argmax(-1).float()

    def uniform(self, noise: Tensor) -> Tensor:
        """Return the legal action that noise from 0 to 1 picks."""
        counts = self.legal.cumsum(-1)
        return (counts <= noise[..., None] * counts[..., -1:]).sum(-1).float()


class QNetwork(Backbone):
    """It acts ε-greedily, with an ε for each agent (Horgan et al., 2018)."""

    sources: Tensor
    exists: Tensor
    epsilon: Tensor
    epsilon_exponent: Tensor

    def __init__(self, spec: ModelSpec) -> None:
        codec = ActionCodec(spec.action_space)
        if codec.continuous_size:
            raise ConfigError(
                f"algo=r2d2 needs discrete actions, and the action space is {spec.action_space}. "
                "Use algo=sac or algo=appo."
            )
        super().__init__(spec)
        self.layout = replace(self.layout, caches=self.caches())
        counts = torch.tensor(codec.choice_counts)
        starts = torch.tensor(list(accumulate(codec.choice_counts[:-1], initial=0)))
        values = torch.arange(max(codec.choice_counts))
        exists = values < counts[:, None]  # [choices, largest count]
        self.register_buffer("exists", exists, persistent=False)
        self.register_buffer("sources", ((starts[:, None] + values) * exists).flatten(), persistent=False)
        width = self.feature_size
        self.hidden = nn.Sequential()
        if spec.config.has_core:  # without one, the encoder's layers come just before the head
            self.hidden.extend([initialized(Linear(width, width)), nn.ReLU()])
        self.q_head = initialized(Linear(width, 1 + sum(codec.choice_counts)), gain=0.1)
        self.auxiliary = Heads(spec.extensions.heads, self.sizes)
        # Buffers, so that predictors get the algorithm's live settings with the weights.
        self.register_buffer("epsilon", torch.tensor(AlgoConfig.epsilon))
        self.register_buffer("epsilon_exponent", torch.tensor(AlgoConfig.epsilon_exponent))

    def q_values(self, features: Tensor, mask: Tensor | None) -> QValues:
        """Map features, [..., F], and masks, [..., sum of counts] bool, to Q-values."""
        outputs = self.q_head(self.hidden(features))
        advantages = self._as_table(outputs[..., 1:])
        legal = self.exists.expand_as(advantages) if mask is None else self.exists & self._as_table(mask)
        mean = (advantages * legal).sum(-1, keepdim=True) / legal.sum(-1, keepdim=True).clamp(min=1)
        return QValues(outputs[..., 0], advantages - mean, legal)

    def agent_noise(self, noise: Tensor, agents: Tensor) -> Tensor:
        """Divide by each agent's ε, so that the noise is under 1 with that chance, and then is uniform again."""
        epsilons = self.epsilon ** (1 + self.epsilon_exponent * (agents * _GOLDEN).frac())
        return noise / epsilons[:, None]

    def act(
        self, observations: list[Tensor], state: Tensor, mask: Tensor | None = None, noise: Tensor | None = None
    ) -> Outputs:
        outputs, _, _ = self._step(observations, state, mask, noise)
        return outputs

    def inspect(
        self, observations: list[Tensor], state: Tensor, mask: Tensor | None = None, noise: Tensor | None = None
    ) -> tuple[Outputs, Outputs]:
        """Act, and also return the greedy policy's probabilities, and each value's Q with the other choices greedy."""
        outputs, q, tower = self._step(observations, state, mask, noise)
        greedy = q.greedy().long()[..., None]
        losses = q.advantages.gather(-1, greedy) - q.advantages
        details = {
            "probabilities": torch.zeros_like(losses).scatter_(-1, greedy, 1.0),
            "q_values": unrescale(q.of(greedy[..., 0])[:, None, None] - losses).where(q.legal, -math.inf),
        }
        return outputs, details | self.auxiliary.predictions(self.head_inputs(tower))

    def _step(
        self, observations: list[Tensor], state: Tensor, mask: Tensor | None, noise: Tensor | None
    ) -> tuple[Outputs, QValues, TowerOutput]:
        (tower,), states = self.step_towers(observations, state)
        q = self.q_values(tower.features, mask)
        greedy = q.greedy()
        action = greedy if noise is None else torch.where(noise < 1, q.uniform(noise), greedy)
        return {"action": action, "value": unrescale(q.of(greedy)), "state": self.next_state(states, action)}, q, tower

    def _as_table(self, values: Tensor) -> Tensor:
        return values.index_select(-1, self.sources).unflatten(-1, self.exists.shape)
