"""Warnings about wrappers with which a run trains, but does not report or repeat as its user would expect."""

from itertools import takewhile
from typing import Any

from gymnasium import Wrapper

from pipeline.envs import ale
from pipeline.envs.calls import layers_of
from pipeline.envs.game import TRAINING_REWARD
from pipeline.envs.recipe import Recipe

_NORMALIZERS = {
    "NormalizeReward": (
        "NormalizeReward rescales the rewards, so the returns in logs and evaluations are not the environment's own. "
        "Remove that wrapper, and use model.normalize_returns=true, which is the default. R2D2 needs neither."
    ),
    "NormalizeObservation": (
        "NormalizeObservation keeps statistics that no checkpoint holds, so the policy will see other numbers when it "
        "is evaluated or resumed. Remove that wrapper, and use model.normalize_observations=true, which is the default."
    ),
}
_CLIP_REWARD = (
    "ClipReward clips the rewards, so the returns in logs and evaluations are not the environment's own. "
    "To clip for learning only, remove that wrapper and use algo.reward_clip."
)
_UNKNOWN_ALE_OPTIONS = (
    "The factory builds AtariVectorEnv itself, so its options cannot be checked. With episodic_life, or with "
    "reward_clipping, which is on by default, the returns are not the game's scores. Pass False for both, and build it "
    "with gymnasium.make_vec to have that checked. algo.reward_clip=1 clips for learning only."
)
_REWARD_WRAPPERS = {"RewardWrapper", "VectorRewardWrapper", "NormalizeReward"}


def wrapper_cautions(env: Any, recipe: Recipe) -> list[str]:
    """Return a warning for each wrapper or option in `env` that distorts its returns or its evaluations."""
    cautions = normalizer_cautions(env)
    if "ClipReward" in _gymnasium_classes(env):
        cautions.append(_CLIP_REWARD)
    ale_options = ale.options_in_force(env, recipe.source, recipe.kwargs)
    if ale_options is None:
        cautions.append(_UNKNOWN_ALE_OPTIONS)
    elif ale_options:
        cautions.append(
            f"ALE's vector environment is built with {' and '.join(sorted(ale_options))}, so the returns are not the "
            "game's scores. Pass False for that in the factory. algo.reward_clip=1 clips for learning only."
        )
    if any(vars(layer).get("terminal_on_life_loss") for layer in layers_of(env) if isinstance(layer, Wrapper)):
        cautions.append("With terminal_on_life_loss, returns are those of single lives. Turn it off for whole games.")
    return cautions


def normalizer_cautions(env: Any) -> list[str]:
    """Return the warnings about those wrappers that keep statistics from one episode to the next."""
    classes = _gymnasium_classes(env)
    return [caution for name, caution in _NORMALIZERS.items() if name in classes]


def training_reward_cautions(env: Any) -> list[str]:
    """Return a warning for each reward wrapper that the training reward in `env`'s infos may pass by."""
    outer_layers = takewhile(lambda layer: not ale.sets_training_reward(layer), layers_of(env))
    return [
        f"{type(layer).__name__} changes the reward, but not info[{TRAINING_REWARD!r}], which is what the agent learns "
        "from. Unless that key is computed from the wrapper's result, have the wrapper change it too, or remove it."
        for layer in outer_layers
        if _REWARD_WRAPPERS & _gymnasium_classes_of(layer)
    ]


def _gymnasium_classes(env: Any) -> set[str]:
    """Return the names of Gymnasium's classes among the layers. A vector wrapper has the ordinary one's name."""
    return {name for layer in layers_of(env) for name in _gymnasium_classes_of(layer)}


def _gymnasium_classes_of(layer: Any) -> set[str]:
    return {kind.__name__ for kind in type(layer).__mro__ if kind.__module__.startswith("gymnasium.")}
