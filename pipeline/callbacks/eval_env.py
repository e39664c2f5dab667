"""The forms that `EvalCallback`'s `eval_env` may take."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
from omegaconf import OmegaConf

from pipeline.config.parse import parse_config
from pipeline.config.schema import EnvConfig
from pipeline.envs.game import is_game
from pipeline.envs.recipe import Recipe
from pipeline.errors import ConfigError


def evaluation_recipe(eval_env: Any, training: EnvConfig, recipe: Recipe) -> Recipe:
    """Return the recipe for `eval_env`, given the training environment's settings and recipe.

    None means the training environment. An id, or a mapping of `env.` keys, changes only what it names.
    """
    if eval_env is None:
        return recipe
    if isinstance(eval_env, gym.Env | gym.vector.VectorEnv) or (is_game(eval_env) and not isinstance(eval_env, type)):
        # It gets no wrappers, and the evaluator gets a copy.
        return Recipe(lambda: eval_env, {}, (), sized=False, roles=recipe.roles, scripts=recipe.scripts)
    if OmegaConf.is_config(eval_env):
        eval_env = OmegaConf.to_container(eval_env, resolve=True)
    elif callable(eval_env):
        return Recipe.from_config(dataclasses.replace(training, kwargs={}), eval_env)
    elif isinstance(eval_env, str):
        eval_env = {"id": eval_env}
    if not isinstance(eval_env, Mapping):
        raise ConfigError(f"eval_env={eval_env!r} is not allowed. Use an id, or a mapping such as {{id: CartPole-v1}}.")

    # OpenRL's env_num only spreads the same episodes over copies.
    changes = {key: value for key, value in eval_env.items() if key != "env_num" and value is not None}
    settings = dataclasses.asdict(training)
    replaced = "id" in changes or "factory" in changes
    if replaced:
        # One id's arguments often suit another, as with Atari games. A factory's are its own.
        kwargs = training.kwargs if "id" in changes and training.id and not training.factory else {}
        settings |= {"id": None, "factory": None, "kwargs": kwargs}
    try:
        config = parse_config({"env": settings | changes}).env
        config.kwargs = settings["kwargs"] | config.kwargs
        return Recipe.from_config(config, None if replaced else recipe.source)
    except ConfigError as error:
        raise ConfigError(f"In eval_env: {error}") from None
