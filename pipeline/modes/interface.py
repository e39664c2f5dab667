"""The interface of a run's mode: how rollouts and weights pass between the workers and the learner."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from pipeline.actor.action_log import LiveEpisode
from pipeline.actor.seating import Seating
from pipeline.actor.start import Start
from pipeline.config.schema import Config
from pipeline.data.ring_reader import RingReader
from pipeline.envs.calls import PastCall
from pipeline.envs.probe import EnvFacts
from pipeline.envs.recipe import Recipe
from pipeline.modes.publisher import Publisher
from pipeline.topology.planning import OnGpu, Topology
from pipeline.transport.arena import Arena
from pipeline.transport.ring import Ring

if TYPE_CHECKING:  # a mode is in use before torch is imported
    import numpy as np
    import torch

    from pipeline.accel.devices import Devices
    from pipeline.accel.flat import FlatWeights
    from pipeline.algorithms.interface import Progress
    from pipeline.data.ring_source import RingSource
    from pipeline.data.round_buffer import RoundBuffer
    from pipeline.predictor.network import NetworkSpec
    from pipeline.predictor.routing import RouterFactory
    from pipeline.runs.checkpoints import Checkpoint


class FailedEpisode(NamedTuple):
    """The episode that an actor was in when it ended."""

    env: int
    episode: LiveEpisode
    rollout: int


class Wiring(NamedTuple):
    """What a mode connects."""

    weights: list[tuple[FlatWeights, Progress]]  # by role, like the buffers
    buffers: list[RoundBuffer]
    rings: list[Ring]
    arena: Arena
    facts: EnvFacts
    topology: Topology
    devices: Devices


class RunMode(ABC):
    """The mode of one start of a run. Its methods are listed in the order in which the run first calls them."""

    worker_variables: ClassVar[Mapping[str, str]] = {}  # defaults for the workers' environment
    follows_clock: ClassVar[bool] = True  # whether schedules may go by the time
    resumes_between_rounds: ClassVar[bool] = False  # whether only a checkpoint from between two rounds can be resumed
    semaphores_per_weight_buffer: ClassVar[int] = 0

    def __init__(self, config: Config) -> None:
        self._config = config

    # Before the pipeline exists.

    def can_resume_from(self, checkpoint: Checkpoint, name: str) -> bool:
        """Return whether a checkpoint that is sound will do, and warn if not."""
        return True

    @staticmethod
    @abstractmethod
    def probe(recipe: Recipe, seed: int) -> EnvFacts:
        """Find the facts of the environment. It is called in an actor."""

    def adapt(self, facts: EnvFacts, resumed: Checkpoint | None) -> EnvFacts:
        """Return the facts with whatever a run that is resumed must keep."""
        return facts

    @abstractmethod
    def plan_topology(
        self, facts: EnvFacts, cpus: int, on_gpu: OnGpu, hooked: int, resumed: Checkpoint | None = None
    ) -> Topology:
        """Size one rank. The first `hooked` environments have episode callbacks."""

    def check_ranks(self, envs_by_rank: list[int], resumed: Checkpoint | None) -> None:
        """Refuse ranks that cannot train together in this mode."""

    @abstractmethod
    def weight_buffers(self, topology: Topology) -> int:
        """Return how many copies of the weights it keeps in shared memory."""

    def torch_settings(self, device: torch.device) -> AbstractContextManager[None]:
        """Return a context in which the learner's torch is set up for this mode."""
        return nullcontext()

    def allows_learner_graphs(self, device: torch.device) -> bool:
        return True

    # Building the pipeline.

    @abstractmethod
    def connect(self, wiring: Wiring, resumed: Checkpoint | None) -> tuple[RingSource, Sequence[Publisher]]:
        """Build the learner's ends of the pipeline: the source of all roles' rounds, and each role's publisher."""

    @abstractmethod
    def router(self, policies: list[tuple[NetworkSpec, Any]], topology: Topology, seating: Seating) -> RouterFactory:
        """Describe one predictor's router. Each policy comes with what its publisher's `connect` returned."""

    @abstractmethod
    def actor_seed(self, resumed: Checkpoint | None) -> int:
        """Return the seed of the first actors of this start."""

    @abstractmethod
    def start_of(self, reader: RingReader, calls: list[PastCall]) -> Start:
        """Return where a new actor takes a ring up. `calls` are what callbacks have done to the environments."""

    # While training.

    @abstractmethod
    def begin(self) -> None:
        """Publish the weights as they are now, and let the actors begin their first rollouts."""

    @abstractmethod
    def prepare_restart(self, seed: int, readers: list[RingReader], failed: FailedEpisode | None) -> int:
        """Take note that the actor with this seed and these rings has died, and return its successor's seed."""

    @abstractmethod
    def share(self, name: str, values: np.ndarray) -> None:
        """Give the actors new values of one of the seating's shared arrays."""

    def before_env_call(self, wait_until: Callable[[Callable[[], bool]], object]) -> int:
        """Wait until a callback may call the environments, and return the rollout before which that call comes."""
        return 0

    @abstractmethod
    def calls_to_keep(self, calls: list[PastCall], newest_bytes: int) -> list[PastCall]:
        """Return the calls that new environments must be given, now that one of that size has been added."""

    def rank_state(self) -> Any:
        """Return this rank's part of `state_dict`."""

    def state_dict(self, rank_states: Callable[[], list[Any]]) -> tuple[dict[str, Any], dict[str, torch.Tensor]]:
        """Return what `connect` needs of a checkpoint, as fields of its progress and as tensors.

        `rank_states` collects `rank_state` from every rank.
        """
        return {}, {}
