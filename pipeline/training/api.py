"""`pipeline.train`, the way to start a run from Python, `pipeline.new_policy` and `pipeline.evaluate`."""

import copy
import signal
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from omegaconf import DictConfig

from pipeline.config.arguments import whole_number
from pipeline.config.given import Given, Overrides, read_overrides
from pipeline.config.hydra.naming import folder_of_call
from pipeline.config.hydra.settings import compose_settings, job_config, run_dir_of
from pipeline.config.roles import choose_role, role_config
from pipeline.config.schema import Config
from pipeline.envs.probe import probe
from pipeline.envs.recipe import Recipe, Source, find_source
from pipeline.errors import ConfigError
from pipeline.imports import add_to_path
from pipeline.runs.folder import RunFolder
from pipeline.runs.summary import Result
from pipeline.training.learners import require_fitting_roles, untrained_model
from pipeline.training.run import Run

if TYPE_CHECKING:
    from pipeline.policy import Policy


def train(
    env: str | Callable[..., Any] | None = None,
    overrides: Overrides = (),
    callbacks: Any = (),
    run_dir: str | Path | None = None,
) -> Result:
    """Train an agent, as `pipeline train` does.

    Args:
        env: A Gymnasium id, or a function that returns an environment. Either implies `env=gym`. With None, the
            overrides choose the environment.
        overrides: As on the command line: `["model=lstm", "total_steps=1e6"]`. Or a dict, nested or with dotted
            keys, or a `DictConfig`. Text under a group's name selects that option: `{"model": "lstm", "seed": 1}`.
        callbacks: Run before those of the configuration.
        run_dir: By default, a new folder under `runs/`. One that holds an unfinished run is resumed.

    A failure is raised after the checkpoint and the summary are written. So is a signal: Ctrl-C saves,
    and then raises KeyboardInterrupt.
    """
    given = read_overrides(overrides)
    settings = _compose(env, given)
    run_dir = run_dir or folder_of_call(run_dir_of(settings), env, given.overrides, given.lasting_values)
    config = job_config(settings, settings.hydra, RunFolder(Path(run_dir)).preset_version(), given.values)
    source = _use_env(config, env)
    run = Run(config, Path.cwd(), source, callbacks or (), given.volatile)
    result, received = run.execute(Path(run_dir), keep_source=not config.env.factory)
    if received:
        signal.raise_signal(received)  # the caller's own handling, which ours only put off
    return result


def new_policy(
    env: str | Callable[..., Any] | None = None, overrides: Overrides = (), role: str | None = None
) -> "Policy":
    """Build the untrained policy that `train` would begin with, without a run. The arguments are as for `train`.

    `role` picks one of a game's several policies.
    """
    from pipeline.policy import Policy  # these import torch
    from pipeline.runs.checkpoints import Checkpoint

    given = read_overrides(overrides)
    settings = _compose(env, given)
    config = job_config(settings, settings.hydra, values=given.values)
    probed = probe(Recipe.from_config(config.env, _use_env(config, env)), config.seed)
    require_fitting_roles(config, probed)
    facts = choose_role({each.role: each for each in probed.by_role}, role)
    config = role_config(config, facts.role)
    model = untrained_model(config, facts)
    checkpoint = Checkpoint(
        config=config,
        observation_space=facts.observation_space,
        action_space=facts.action_space,
        model=model.state_dict(),
        optimizer={},
        progress={"steps": 0, "updates": 0, **({"role": facts.role} if facts.role else {})},
        mask_source=facts.mask_source,
        central_space=model.spec.central_space,
    )
    return Policy(checkpoint, extensions=model.spec.extensions)


def evaluate(
    policy: "Policy",
    env: str | Callable[..., Any] | None = None,
    episodes: int = 10,
    sample: bool = False,
    seed: int = 0,
) -> dict[str, Any]:
    """Score a policy on whole episodes, as `pipeline eval --json` does. `env` is as for `train`."""
    from pipeline.accel.devices import one_thread
    from pipeline.evaluation import Evaluation

    _require_id_or_function(env, "evaluate", "evaluate(policy, lambda: MyEnv())")
    first = whole_number("seed", seed, least=0)
    seeds = range(first, first + whole_number("episodes", episodes, least=1))
    config = copy.deepcopy(policy.config)
    if env is None and not (config.env.id or config.env.factory):
        raise ConfigError("This policy was trained on a function's environment. Give it: evaluate(policy, make_env).")
    recipe = Recipe.from_config(config.env, _use_env(config, env))
    # More threads only slow down a batch of one.
    with one_thread(), closing(recipe.build_for_evaluation(0)) as built:
        return Evaluation(policy, sample, limit_name="evaluate").run(built, recipe.name, seeds).summary()


def _require_id_or_function(env: object, caller: str, example: str) -> None:
    if not (env is None or isinstance(env, str) or callable(env)):
        raise ConfigError(
            f"{caller}() got a {type(env).__name__} as its environment. It builds its own, so give an id or a "
            f"function: {example}."
        )


def _compose(env: object, given: Given) -> DictConfig:
    _require_id_or_function(env, "train", "train(lambda: MyEnv(), ...). Overrides are the second argument")
    add_to_path(Path.cwd())
    has_preset = any(override.startswith("env=") for override in given.overrides)
    return compose_settings(
        given.overrides if env is None or has_preset else ["env=gym", *given.overrides], given.values
    )


def _use_env(config: Config, env: str | Callable[..., Any] | None) -> Source | None:
    """Put the environment that the caller gave in place of the configuration's, and return its source."""
    if env is not None:
        config.env.id = env if isinstance(env, str) else None
        config.env.factory = None
    return find_source(config.env) if isinstance(env, str) else env
