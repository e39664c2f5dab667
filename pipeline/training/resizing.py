"""Changing the numbers of workers and threads of a running pipeline."""

from collections.abc import Callable

import torch

from pipeline.actor.start import Start
from pipeline.envs.seeding import fresh_seed
from pipeline.errors import ConfigError
from pipeline.topology.planning import Topology
from pipeline.training.env_calls import EnvCalls
from pipeline.training.launcher import WorkerLauncher
from pipeline.training.policies import Policies
from pipeline.training.waiter import Waiter
from pipeline.transport.ring import RingAddress


class Resizer:
    """Changes the topology. Every rollout that has been begun is finished first, and is trained on as usual."""

    def __init__(
        self,
        *,
        launcher: WorkerLauncher,
        policies: Policies,
        calls: EnvCalls,
        waiter: Waiter,
        seed: int,
        meanwhile: Callable[[], None],
    ) -> None:
        self._launcher = launcher
        self._source = policies.source
        self._policies = policies
        self._calls = calls
        self._waiter = waiter
        self._seed = seed
        self._meanwhile = meanwhile

    @property
    def topology(self) -> Topology:
        return self._launcher.topology

    def change_to(self, topology: Topology) -> str | None:
        """Make the change, or leave all as it is and return why."""
        before = self.topology
        try:
            rings = self._launcher.create_rings(topology) if topology.actors != before.actors else None
        except ConfigError as error:  # the old rings and the new do not fit into /dev/shm together
            return str(error)
        torch.set_num_threads(topology.learner_threads)
        if rings is None and topology.predictors == before.predictors:
            self._launcher.topology = topology
        else:
            self._replace_workers(topology, rings)
        return None

    def _replace_workers(self, topology: Topology, rings: list[RingAddress] | None) -> None:
        """Give every predictor a new job. With new `rings`, replace the actors too."""
        pool = self._waiter.pool
        before = self.topology
        self._waiter.until(self._source.at_rest, self._meanwhile)
        if rings:  # the old actors go before any new one is built, as their ports may be the same
            for number in range(before.actors):
                pool.retire("actor", number)
        for number in range(topology.predictors, before.predictors):
            pool.retire("predictor", number)
            for policy in self._policies:
                policy.publisher.disconnect(number)
        self._waiter.until(lambda: pool.ready, self._meanwhile)

        self._launcher.topology = topology
        if rings:
            self._start_actors(rings)
        else:
            answers = self._launcher.rewire()
            self._waiter.until(lambda: all(answer.done() for answer in answers))
        for number in range(topology.predictors):
            self._launcher.start_predictor(number)
        self._waiter.until(lambda: pool.ready, self._meanwhile)
        if rings:
            self._source.open()

    def _start_actors(self, rings: list[RingAddress]) -> None:
        self._launcher.replace_rings(rings)
        self._source.use(self._launcher.open_rings())
        seed = fresh_seed(self._seed, self._policies.updates)
        for number, groups in enumerate(self.topology.groups):
            self._launcher.start_actor(number, seed, [Start(0, self._calls.made_on(number)) for _ in groups])
