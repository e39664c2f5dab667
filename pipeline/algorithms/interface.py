"""The interface of a learning algorithm. `algo._target_` names a subclass of `Algorithm`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from torch import Tensor

from pipeline.accel.flat import FlatWeights
from pipeline.accel.recording import Fallback, Recorder
from pipeline.config.schema import AlgoConfig, Config
from pipeline.data.batch import Batch
from pipeline.models.actor_critic import ActorCritic
from pipeline.models.interface import PolicyModel
from pipeline.ranks.collective import Collective


@dataclass
class Progress:
    """How far a policy's training has got. The run moves it on after each `Update`."""

    steps: int = 0  # environment steps, over all agents and ranks
    updates: int = 0  # also the version of the weights
    seconds: float = 0.0  # the clock that schedules go by, which is the same on all ranks


class Update(NamedTuple):
    """The report of one gradient step."""

    batch: Batch  # callbacks get it as locals["batch"]
    metrics: dict[str, float]  # for metrics.jsonl, and locals["losses"]
    new_steps: int | None = None  # how many of the round's steps count from now on; None is all that are left
    ends_round: bool = False  # true if no other follows it, which lets a signal wait for the round's end


class Algorithm(ABC):
    """Owns the losses, the optimisers and any further networks of one policy.

    The run builds `model_class`, publishes that model's weights after each update, and saves them with `state_dict`.
    """

    model_class: ClassVar[type[PolicyModel]] = ActorCritic
    supports_ranks: ClassVar[bool] = False  # whether it combines the ranks' gradients through `collective`

    def __init__(self, model: PolicyModel, config: Config, collective: Collective) -> None:
        """`model` is on its device already. `config` is the live one, which callbacks may change."""
        self.model = model
        self.config = config
        self.collective = collective
        self.weights = FlatWeights(model)
        self.device = self.weights.parameters.device
        self.graph_fallback = Fallback("learner")  # for `use_graphs`; summary.json has its status
        self.before_device_wait: Callable[[], None] = lambda: None  # the run puts its prefetching here

    @property
    def hyperparameters(self) -> AlgoConfig:
        """The live `algo` settings. Read them at each use: they are saved in checkpoints, and sent to all ranks."""
        return self.config.algo

    def use_graphs(self, recorder: Recorder) -> None:
        """Replay updates from graphs from now on, if this algorithm can."""

    @abstractmethod
    def train(self, batch: Batch, progress: Progress) -> Iterator[Update]:
        """Learn from one round of new experience, and yield after each gradient step. It may take none.

        `batch` is on the model's device, and is overwritten later, so copy whatever is kept.
        """

    @abstractmethod
    def state_dict(self) -> dict[str, Tensor]:
        """Return all that a resume needs beside the model's weights."""

    @abstractmethod
    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        """Restore what `state_dict` returned. The tensors are on the CPU."""
