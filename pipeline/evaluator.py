"""An evaluator: scores checkpoints on an environment of its own, on a CPU."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from pipeline.envs.acting import policies_by_agent
from pipeline.envs.probe import checked_reset, spaces_by_agent
from pipeline.envs.recipe import Recipe
from pipeline.envs.spaces import same_layout
from pipeline.errors import ConfigError
from pipeline.evaluation import Evaluation, Scores
from pipeline.models.spec import ModelSpec
from pipeline.policy import policies_of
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
    models: Mapping[str | None, ModelSpec]  # the learner's, by role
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
        if self._misfit():
            checked_reset(self._env, 0)  # which may rebuild them
        if misfit := self._misfit():
            raise ConfigError(
                f"eval_env, {job.recipe.name}, has the spaces {misfit[0]}, and the training environment has "
                f"{misfit[1]}. Use an environment, and wrappers, with the same spaces."
            )

    def step(self) -> bool:
        return False

    def answer(self, request: Path) -> Scores:
        job = self._job
        policies = policies_of(
            load_checkpoint(request), extensions={role: spec.extensions for role, spec in job.models.items()}
        )
        evaluation = Evaluation(
            policies, job.sample, job.max_steps, job.render, after_step=self._beat, limit_name=_LIMIT_NAME
        )
        return evaluation.run(self._env, job.recipe.name, range(job.episodes))

    def _misfit(self) -> tuple[object, object] | None:
        """Return the spaces of an agent that its model does not fit, and the model's."""
        spaces = spaces_by_agent(self._env)
        for agent, spec in policies_by_agent(self._job.models, self._env).items():
            if spec and not all(map(same_layout, (spec.observation_space, spec.action_space), spaces[agent])):
                return spaces[agent], (spec.observation_space, spec.action_space)
        return None

    def _beat(self) -> None:
        """Show the supervisor that a long evaluation is not a hang."""
        self._gauge[BEATS] += 1
