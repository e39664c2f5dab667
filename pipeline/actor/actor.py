"""An actor: a few groups of environments, so that one is stepped while another is predicted."""

from collections.abc import Container
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from pipeline.actor.episode_info import InfoNumbers, InfoTotals
from pipeline.actor.game_writer import GameWriter
from pipeline.actor.seating import Seating
from pipeline.actor.single_writer import SingleWriter
from pipeline.actor.start import Start
from pipeline.actor.writer import RolloutWriter
from pipeline.envs.calls import EnvCall
from pipeline.envs.games import GameEnvs
from pipeline.envs.generators import global_generators_seeded, seed_global_generators
from pipeline.envs.group import EnvGroup
from pipeline.envs.kinds import build_group, require_distinct
from pipeline.envs.probe import EnvFacts
from pipeline.envs.recipe import Recipe
from pipeline.envs.seeding import fresh_seed
from pipeline.processes.protocol import Worker
from pipeline.trajectories.hooks import Hooks
from pipeline.transport.blocks import Block
from pipeline.transport.gauges import CURSOR, open_gauge
from pipeline.transport.ring import Ring, RingAddress
from pipeline.transport.semaphores import SemaphoreAddress


@dataclass(frozen=True, kw_only=True)
class ActorJob:
    """All that a process needs to become one actor."""

    recipe: Recipe
    facts: EnvFacts
    seating: Seating
    hooks: Hooks
    log_keys: list[str]
    reward_indices: list[int | None]  # by role; see `ModelLayout.reward_index`
    seed: int
    rings: list[RingAddress]
    starts: list[Start]  # one per ring
    doorbell: SemaphoreAddress
    gauge: Block

    def build(self, owner: ExitStack) -> "Actor":
        return Actor(self, owner)


@dataclass(frozen=True)
class Rewiring:
    """A request that an actor's rings should use other predictors."""

    rings: list[RingAddress]


class Actor(Worker):
    """Drives one `RolloutWriter` for each of its groups."""

    retries_requests = False  # a request that fails is most likely a callback's mistake

    def __init__(self, job: ActorJob, owner: ExitStack) -> None:
        """Build and reset the environments, and leave their closing to `owner`."""
        self._job = job
        self._info_numbers = InfoNumbers()
        self._rings = [Ring(address) for address in job.rings]
        seed = fresh_seed(job.seed, self._rings[0].columns.envs.start)
        job.recipe.preload()  # a module may seed the global generators when it is imported
        owner.enter_context(global_generators_seeded(seed))  # an inline run gives them back to its caller
        groups = [self._build_group(ring.columns.envs, owner) for ring in self._rings]
        require_distinct(groups)
        seed_global_generators(seed + 1)  # a factory may have imported such a module
        self._writers = [
            self._build_writer(group, ring, start)
            for group, ring, start in zip(groups, self._rings, job.starts, strict=True)
        ]
        self.step()  # a first reset may be as slow as a build, so it counts as part of the start

    def step(self) -> bool:
        """Advance each group that has what it was waiting for, and return False if none had."""
        advanced = [writer.step() for writer in self._writers]
        return any(advanced)

    def answer(self, request: tuple[EnvCall, Container[int]] | Rewiring) -> dict[int, Any]:
        if isinstance(request, Rewiring):
            for ring, address in zip(self._rings, request.rings, strict=True):
                ring.rewire(address)
            return {}
        call, chosen = request
        return {env: result for writer in self._writers for env, result in writer.envs.call(call, chosen).items()}

    def news(self) -> InfoTotals | None:
        return self._info_numbers.take()

    def _build_group(self, numbers: range, owner: ExitStack) -> EnvGroup | GameEnvs:
        job = self._job
        wrap = self._attach_hooks if numbers.start < job.hooks.reach else None
        return build_group(job.recipe, job.facts, numbers, job.seed, owner, wrap, open_gauge(job.gauge)[CURSOR:])

    def _build_writer(self, group: EnvGroup | GameEnvs, ring: Ring, start: Start) -> RolloutWriter:
        job = self._job
        settings: dict[str, Any] = {"seed": job.seed, "log_keys": job.log_keys, "info_numbers": self._info_numbers}
        if isinstance(group, GameEnvs):
            return GameWriter(group, ring, start, reward_indices=job.reward_indices, seating=job.seating, **settings)
        return SingleWriter(group, ring, start, reward_index=job.reward_indices[0], **settings)

    def _attach_hooks(self, env: Any, number: int) -> Any:
        def writer() -> RolloutWriter:
            return next(writer for writer in self._writers if number in writer.envs.numbers)

        return self._job.hooks.attach(
            env,
            self._job.recipe,
            number,
            lambda at_start: writer().agent_state(number, at_start),
            lambda: writer().prediction(number),
        )
