"""An evaluator: scores checkpoints on an environment of its own, on a CPU."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from pipeline.envs.recipe import Recipe
from pipeline.evaluation import Evaluation, Scores
from pipeline.models.spec import EncoderFactory
from pipeline.policy import Policy
from pipeline.runs.checkpoints import load_checkpoint
from pipeline.transport.arena import Block
from pipeline.workers.protocol import Worker


@dataclass(frozen=True)
class EvaluatorJob:
    recipe: Recipe
    env_index: int  # after the training environments', so that ports do not clash
    encoder: EncoderFactory | None
    episodes: int
    sample: bool
    render: bool
    doorbell: str
    gauge: Block

    def build(self, owner: ExitStack) -> "Evaluator":
        return Evaluator(self, owner)


class Evaluator(Worker):
    def __init__(self, job: EvaluatorJob, owner: ExitStack) -> None:
        self._job, self._env = job, job.recipe.build_single(job.env_index)
        owner.callback(self._env.close)

    def step(self) -> bool:
        return False

    def answer(self, request: Path) -> Scores:
        job = self._job
        policy = Policy(load_checkpoint(request), encoder=job.encoder)
        return Evaluation(policy, job.sample, render=job.render).run(self._env, job.recipe.name, range(job.episodes))
