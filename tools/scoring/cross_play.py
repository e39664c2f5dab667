"""How each trained role of a run does against the other's earlier selves."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

from pipeline.envs.probe import probe
from pipeline.envs.recipe import Recipe
from pipeline.evaluation import Evaluation
from pipeline.policy import Policy, policies_of
from pipeline.runs.checkpoints import open_checkpoint
from pipeline.runs.folder import RunFolder
from pipeline.training.learners import untrained_model

_SEEDS = range(2**30, 2**30 + 300)  # training draws only smaller ones


def judge(run: Path) -> dict[str, float]:
    """Return each role's return against each stage of the other, and that of the role's own self at that stage.

    A role beats a stage if it does better against it than its self of that stage does. Actions are sampled.
    """
    _, last = open_checkpoint(run)
    saved = RunFolder(run).checkpoints_by_steps()
    _, half = open_checkpoint(run, min(saved, key=lambda steps: abs(2 * steps - max(saved))))
    recipe = Recipe.from_config(last.config.env)
    untrained: dict[str | None, Policy] = {}
    for facts in probe(recipe, 0).by_role:
        stored = last.role(facts.role)
        untrained[facts.role] = Policy(replace(stored, model=untrained_model(stored.config, facts).state_dict()))
    trained = policies_of(last)
    figures = {}
    with closing(recipe.build_for_evaluation(0)) as game:

        def returns(policies: dict[str | None, Policy]) -> dict[str, float]:
            scores = Evaluation(policies, sample=True).run(game, recipe.name, _SEEDS)
            return {role: own.summary()["mean_return"] for role, own in scores.roles.items()}

        for stage, earlier in (("half-trained", policies_of(half)), ("untrained", untrained)):
            for role, own in returns(earlier).items():
                figures[f"trained {role} against {stage}"] = returns(earlier | {role: trained[role]})[role]
                figures[f"{stage} {role} against {stage}"] = own
    return figures
