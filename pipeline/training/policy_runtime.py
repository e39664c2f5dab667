"""One policy of a run, as the training loop sees it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch

from pipeline.algorithms.interface import Algorithm, Progress, Update
from pipeline.data.source import BatchSource, Round
from pipeline.envs.seeding import fresh_seed
from pipeline.modes.publisher import Publisher

DEFAULT_POLICY = "default"


class PolicyRuntime:
    """A policy's algorithm, with the source of its data, the publisher of its weights, and its counts."""

    def __init__(
        self, algorithm: Algorithm, progress: Progress, source: BatchSource[Round], publisher: Publisher
    ) -> None:
        self.algorithm = algorithm
        self.progress = progress
        self.source = source
        self.publisher = publisher
        algorithm.before_device_wait = source.look_ahead

    def train(self, round_: Round) -> Iterator[Update]:
        """Train on a round, and yield each update once it has been counted. A round with none gives an empty one."""
        self.algorithm.weights.require_same_parameters()
        progress = self.progress
        batch = round_.batch.to(self.algorithm.device)
        first_update = progress.updates
        final_steps = progress.steps + round_.steps
        updates = self.algorithm.train(batch, progress)
        while True:
            with self._seeded_generators():
                update = next(updates, None)
            if update is None:
                break
            progress.updates += 1
            progress.steps = final_steps if update.new_steps is None else progress.steps + update.new_steps
            yield update
        progress.steps = final_steps
        if progress.updates == first_update:
            yield Update(batch, {}, ends_round=True)

    @contextmanager
    def _seeded_generators(self) -> Iterator[None]:
        """Seed torch's global generators from the counts, for users' code that draws from them as dropout does."""
        algorithm = self.algorithm
        if not algorithm.model.runs_users_code:
            yield
            return
        seed = fresh_seed(fresh_seed(algorithm.config.seed, self.progress.updates), algorithm.collective.rank)
        if algorithm.config.algo._target_:  # it may take no update in a round, and must not draw the same again
            seed = fresh_seed(seed, self.progress.steps)
        gpus = [algorithm.device.index] if algorithm.device.type == "cuda" else []
        with torch.random.fork_rng(gpus):
            torch.default_generator.manual_seed(seed)
            for gpu in gpus:
                torch.cuda.default_generators[gpu].manual_seed(seed)
            yield


Policies = Mapping[str, PolicyRuntime]
