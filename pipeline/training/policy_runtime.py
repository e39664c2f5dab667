"""One policy of a run, as the training loop sees it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from pipeline.algorithms.interface import Algorithm, Progress, Update
from pipeline.config.roles import role_settings
from pipeline.data.source import Round
from pipeline.envs.probe import EnvFacts
from pipeline.envs.seeding import fresh_seed
from pipeline.modes.publisher import Publisher
from pipeline.runs.checkpoints import Checkpoint
from pipeline.training.live_settings import LiveSettings


class PolicyRuntime:
    """A policy's algorithm, with the publisher of its weights and its counts."""

    def __init__(self, facts: EnvFacts, algorithm: Algorithm, progress: Progress, publisher: Publisher) -> None:
        self.role = facts.role
        self.algorithm = algorithm
        self.progress = progress
        self.publisher = publisher
        self._mask_source = facts.mask_source
        self.settings = LiveSettings(algorithm.config)

    def follow(self, run_settings: LiveSettings) -> None:
        """Take over what callbacks have changed of the run's settings, but for those that this role overrides."""
        if self.role is not None:  # any other has the run's configuration itself
            own = role_settings(run_settings.launched, self.role)
            overridden = {*(f"algo.{key}" for key in own.algo), *(f"model.{key}" for key in own.model)}
            self.settings.adopt({key: value for key, value in run_settings.to_share().items() if key not in overridden})

    def checkpoint(self, progress: dict[str, Any], with_optimizer: bool) -> Checkpoint:
        """Capture this policy, with further fields in its `progress`."""
        model = self.algorithm.model
        role = {} if self.role is None else {"role": self.role}
        return Checkpoint(
            config=self.settings.launched,
            observation_space=model.spec.observation_space,
            action_space=model.spec.action_space,
            model=model.state_dict(),
            optimizer=self.algorithm.state_dict() if with_optimizer else {},
            progress={**progress, "updates": self.progress.updates, **role},
            mask_source=self._mask_source,
            central_space=model.spec.central_space,
        )

    def train(self, round_: Round) -> Iterator[Update]:
        """Train on a round, and yield each update once it has been counted. A round with none gives an empty one."""
        self.algorithm.weights.require_same_parameters()
        progress = self.progress
        batch = round_.batch.to(self.algorithm.device)
        first_update = progress.updates
        final_steps = progress.steps + round_.steps
        updates = self.algorithm.train(batch, progress) if round_.steps else iter(())  # its role may not have acted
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
