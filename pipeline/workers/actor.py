"""An actor: a few groups of environments, so that one is stepped while another is predicted."""

from contextlib import ExitStack
from dataclasses import dataclass

from pipeline.envs.probe import EnvFacts
from pipeline.envs.recipe import Recipe
from pipeline.envs.singles import SingleEnvs
from pipeline.envs.vector import VectorEnvs
from pipeline.errors import EnvError
from pipeline.transport.arena import Block
from pipeline.transport.ring import Ring, RingAddress
from pipeline.workers.rollout_writer import RolloutWriter


@dataclass(frozen=True)
class ActorJob:
    recipe: Recipe
    facts: EnvFacts
    rings: list[RingAddress]
    seed: int
    log_keys: list[str]
    doorbell: str
    gauge: Block

    def build(self, owner: ExitStack) -> "Actor":
        return Actor(self, owner)


class Actor:
    def __init__(self, job: ActorJob, owner: ExitStack) -> None:
        """Builds the environments, and leaves their closing to `owner`."""
        kind = VectorEnvs if job.facts.vector else SingleEnvs
        groups = [kind(job.recipe, job.facts, ring.agents, job.seed, owner) for ring in job.rings]
        envs = [env.unwrapped for group in groups for env in group.envs]
        if len(set(map(id, envs))) < len(envs):
            raise EnvError(
                f"The factory {job.recipe.name} returns the same environment every time. "
                "Build a new one inside it, as in `lambda: MyEnv()`."
            )
        self._writers = [
            RolloutWriter(group, Ring(ring), job.seed, job.log_keys)
            for group, ring in zip(groups, job.rings, strict=True)
        ]

    def step(self) -> bool:
        """Advance each group that has what it was waiting for. False if none had."""
        return sum(writer.step() for writer in self._writers) > 0
