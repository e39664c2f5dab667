"""The interface of a network that acts. It is all that the predictor, `Policy` and an export know of one."""

from abc import ABC, abstractmethod

from torch import Tensor, nn

from pipeline.models.extension import HoldsExtensions, declared
from pipeline.models.layout import ModelLayout
from pipeline.models.spec import ModelSpec

Outputs = dict[str, Tensor]  # [B, ...] float32 each


class PolicyModel(nn.Module, ABC):
    """A network that is built from a `ModelSpec` alone, and whose `act` is a pure function of its arguments.

    It is all that a trained policy has, so a target network belongs in the `Algorithm`.
    """

    layout: ModelLayout  # a subclass sets it in `__init__`

    def __init__(self, spec: ModelSpec) -> None:
        super().__init__()
        self.spec = spec
        self.bf16 = False  # whether encoders may compute in bf16; `accel.devices.place` sets it

    @property
    def state_size(self) -> int:
        return self.layout.state_size

    @property
    def runs_users_code(self) -> bool:
        """Whether any part may decide things in Python, or draw random numbers."""
        return self.spec.extensions.has_users_code

    @property
    def is_recordable(self) -> bool:
        """Whether the learner and a CPU's predictor may record it. A graph freezes whatever Python decides."""
        if not self.runs_users_code:
            return True
        holders = [module for module in self.modules() if isinstance(module, HoldsExtensions)]
        all_say_so = all(declared(module, "recordable") for holder in holders for module in holder.held())
        return all_say_so and not self.spec.extensions.has_users_model

    @property
    def acting_part(self) -> "PolicyModel":
        """What predictors run. If that is not the whole model, it must be its first submodule, with the same layout."""
        return self

    def agent_noise(self, noise: Tensor, agents: Tensor) -> Tensor:
        """Return the noise with which `act` samples for these agents: [B, action size] and their numbers, [B]."""
        return noise

    @abstractmethod
    def act(
        self,
        observations: list[Tensor],  # [B, ...] per leaf, as the environment gave them
        state: Tensor,  # [B, S], zeros at an episode's start
        mask: Tensor | None = None,  # [B, choices' values] bool, True where legal
        noise: Tensor | None = None,  # [B, action size], uniform in (0, 1); None acts greedily
    ) -> Outputs:
        """Return `action` [B, action size], `value` [B] in the rewards' units, `state` [B, S] and `layout.extras`."""

    def answer_with_updates(self) -> None:
        """From now on, give only the newest entry of each of `layout.caches` in `state`. The predictor calls this."""
        raise NotImplementedError(f"{type(self).__name__} declares caches, so it must implement answer_with_updates.")

    def inspect(
        self, observations: list[Tensor], state: Tensor, mask: Tensor | None = None, noise: Tensor | None = None
    ) -> tuple[Outputs, Outputs]:
        """Act, and also return whatever else is worth showing, such as the actions' probabilities."""
        return self.act(observations, state, mask, noise), {}
