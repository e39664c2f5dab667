"""An actor: a few groups of environments, so that one is stepped while another is predicted."""

from collections.abc import Container
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from pipeline.actor.episode_info import InfoNumbers, InfoTotals
from pipeline.actor.game_writer import GameWriter
from pipeline.actor.single_writer import RolloutWriter, Start
from pipeline.envs.calls import EnvCall
from pipeline.envs.games import GameEnvs
from pipeline.envs.probe import EnvFacts
from pipeline.envs.recipe import Recipe
from pipeline.envs.singles import SingleEnvs
from pipeline.envs.vector import VectorEnvs
from pipeline.errors import EnvError
from pipeline.processes.protocol import Worker
from pipeline.trajectories.hooks import Hooks
from pipeline.transport.arena import Block
from pipeline.transport.gauges import CURSOR, open_gauge
from pipeline.transport.ring import Ring, RingAddress


@dataclass(frozen=True)
class ActorJob:
    recipe: Recipe
    facts: EnvFacts
    rings: list[RingAddress]
    seed: int
    log_keys: list[str]
    doorbell: str
    gauge: Block
    hooks: Hooks
    starts: list[Start]  # one per ring

    def build(self, owner: ExitStack) -> "Actor":
        return Actor(self, owner)


@dataclass(frozen=True)
class Rewiring:
    """A request: its rings as they now are, with other predictors."""

    rings: list[RingAddress]


class Actor(Worker):
    retries_requests = False  # a callback's mistake, most likely

    def __init__(self, job: ActorJob, owner: ExitStack) -> None:
        """Builds and resets the environments, and leaves their closing to `owner`."""
        self._job, self._info_numbers = job, InfoNumbers()
        self._cursor = open_gauge(job.gauge)[CURSOR:]
        self._rings = rings = [Ring(address) for address in job.rings]
        self._groups = groups = [self._build_group(ring.envs, owner) for ring in rings]
        envs = [env.unwrapped.env if job.facts.names else env.unwrapped for group in groups for env in group.envs]
        if len(set(map(id, envs))) < len(envs):
            raise EnvError(
                f"The factory {job.recipe.name} returns the same environment every time. "
                "Build a new one inside it, as in `lambda: MyEnv()`."
            )
        writer = GameWriter if job.facts.names else RolloutWriter
        self._writers = [
            writer(group, ring, job.seed, job.log_keys, self._info_numbers, start)
            for group, ring, start in zip(groups, rings, job.starts, strict=True)
        ]
        self.step()  # here, since a first reset may be as slow as a build

    def step(self) -> bool:
        """Advance each group that has what it was waiting for. False if none had."""
        return sum(writer.step() for writer in self._writers) > 0

    def answer(self, request: tuple[EnvCall, Container[int]] | Rewiring) -> dict[int, Any]:
        if isinstance(request, Rewiring):
            for ring, address in zip(self._rings, request.rings, strict=True):
                ring.rewire(address)
            return {}
        return {agent: result for group in self._groups for agent, result in group.call(*request).items()}

    def news(self) -> InfoTotals | None:
        return self._info_numbers.take()

    def _build_group(self, agents: range, owner: ExitStack) -> Any:
        job = self._job
        # Episode callbacks follow one environment, so the topology keeps theirs out of vector environments.
        wrap = self._attach_hooks if agents.start < job.hooks.reach else None
        kind = GameEnvs if job.facts.names else VectorEnvs if job.facts.vector and not wrap else SingleEnvs
        return kind(job.recipe, job.facts, agents, job.seed, owner, wrap, self._cursor)

    def _attach_hooks(self, env: Any, agent: int) -> Any:
        def writer() -> Any:
            return next(writer for writer in self._writers if agent in writer.agents)

        return self._job.hooks.attach(
            env,
            self._job.recipe,
            agent,
            lambda at_start: writer().agent_state(agent, at_start),
            lambda: writer().prediction(agent),
        )
