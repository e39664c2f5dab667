"""An evaluator: scores checkpoints on an environment of its own, on a CPU."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from pipeline.envs.probe import checked_reset, spaces_of
from pipeline.envs.recipe import Recipe
from pipeline.envs.spaces import same_layout
from pipeline.errors import ConfigError
from pipeline.evaluation import Evaluation, Scores
from pipeline.models.spec import ModelSpec
from pipeline.policy import Policy
from pipeline.processes.protocol import Worker
from pipeline.runs.checkpoints import load_checkpoint
from pipeline.transport.blocks import Block
from pipeline.transport.gauges import BEATS, open_gauge
from pipeline.transport.semaphores import SemaphoreAddress

_LIMIT_NAME = "callbacks.eval.args.max_steps"


@dataclass(frozen=True, kw_only=True)
class EvaluatorJob:
    """All that a process needs to become one evaluator."""

    recipe: Recipe
    model: ModelSpec  # the learner's
    env_index: int  # after the training environments', so that ports do not clash
    episodes: int
    sample: bool
    render: bool
    max_steps: int  # of one episode
    doorbell: SemaphoreAddress
    gauge: Block

    def build(self, owner: ExitStack) -> "Evaluator":
        return Evaluator(self, owner)


class Evaluator(Worker):
    """Answers each request, the path of a checkpoint, with its scores."""

    def __init__(self, job: EvaluatorJob, owner: ExitStack) -> None:
        self._job = job
        self._env = job.recipe.build_for_evaluation(job.env_index)
        owner.callback(self._env.close)
        self._gauge = open_gauge(job.gauge)
        # The spaces are checked now, since the first evaluation may be hours away.
        theirs = job.model.observation_space, job.model.action_space
        if not all(map(same_layout, theirs, spaces_of(self._env))):
            checked_reset(self._env, 0)  # which may rebuild them
        ours = spaces_of(self._env)
        if not all(map(same_layout, theirs, ours)):
            raise ConfigError(
                f"eval_env, {job.recipe.name}, has the spaces {ours}, and the training environment has {theirs}. "
                "Use an environment, and wrappers, with the same spaces."
            )

    def step(self) -> bool:
        return False

    def answer(self, request: Path) -> Scores:
        job = self._job
        policy = Policy(load_checkpoint(request), extensions=job.model.extensions)
        evaluation = Evaluation(
            policy, job.sample, job.max_steps, job.render, after_step=self._beat, limit_name=_LIMIT_NAME
        )
        return evaluation.run(self._env, job.recipe.name, range(job.episodes))

    def _beat(self) -> None:
        """Show the supervisor that a long evaluation is not a hang."""
        self._gauge[BEATS] += 1
