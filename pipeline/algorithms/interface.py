"""The interface of a learning algorithm. `algo._target_` names a subclass of `Algorithm`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pipeline.accel.cuda import to_host
from pipeline.accel.flat import FlatWeights
from pipeline.accel.recording import Fallback, Recorder
from pipeline.algorithms.saved_state import from_tensors, to_tensors
from pipeline.config.schema import AlgoConfig, Config
from pipeline.data.batch import Batch
from pipeline.models.actor_critic import ActorCritic
from pipeline.models.interface import PolicyModel
from pipeline.ranks.collective import Collective
from pipeline.replay.source import ReplaySource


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
    uses_replay: ClassVar[bool] = False  # whether learning is most of a run's work, and policy lag does no harm
    keeps_final_observations: ClassVar[bool] = False  # whether batches must hold what every truncated step returned
    unused_settings: ClassVar[tuple[str, ...]] = ()  # keys of `algo` that get a warning if they are set

    def __init__(self, model: PolicyModel, config: Config, collective: Collective) -> None:
        """`model` is on its device already. `config` is the live one, which callbacks may change.

        A subclass may take further arguments, which come from `algo.kwargs`.
        """
        self.model = model
        self.config = config
        self.collective = collective
        self.weights = FlatWeights(model, published=model.acting_part)
        self.device = self.weights.parameters.device
        self.graph_fallback = Fallback("learner")  # for `use_graphs`; summary.json has its status
        self.before_device_wait: Callable[[], None] = lambda: None  # the run puts its prefetching here
        self.replay_source: ReplaySource | None = None  # the run allocates, saves and restores it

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

    def read(self, metrics: Mapping[str, Tensor]) -> dict[str, float]:
        """Return some scalars as floats, with one wait for the device."""
        stacked = {"metrics": torch.stack(list(metrics.values())).detach()}
        self.before_device_wait()
        return dict(zip(metrics, to_host(stacked, self.device)["metrics"].tolist(), strict=True))

    def state_dict(self) -> dict[str, Tensor]:
        """Return all that a resume needs beside the model's weights.

        By default that is every attribute that is a number, a tensor or an array, or that has a `state_dict`.
        """
        state = {}
        for name, value in vars(self).items():
            if isinstance(value, int | float | Tensor | np.ndarray):
                state[name] = value
            elif hasattr(value, "state_dict") and value is not self.model:
                state[name] = value.state_dict()
        return to_tensors(state)

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        """Restore what `state_dict` returned. The tensors are on the CPU."""
        for name, saved in from_tensors(state).items():
            present = getattr(self, name, None)
            if hasattr(present, "load_state_dict"):
                getattr(self, name).load_state_dict(saved)
            elif isinstance(present, Tensor) and present.shape == saved.shape:
                present.detach().copy_(saved)  # in place, since an optimiser may hold it
            else:
                setattr(self, name, saved.to(self.device) if isinstance(saved, Tensor) else saved)
