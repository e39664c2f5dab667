"""Warnings about wrappers with which a run trains, but does not report or repeat as its user would expect."""

from typing import Any

from gymnasium import Wrapper

from pipeline.envs import ale
from pipeline.envs.calls import layers_of

_NORMALIZERS = {
    "NormalizeReward": (
        "NormalizeReward rescales the rewards, so the returns in logs and evaluations are not the environment's own. "
        "Remove that wrapper, and use model.normalize_returns=true, which is the default."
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


def wrapper_cautions(env: Any) -> list[str]:
    """Return a warning for each wrapper or option in `env` that distorts its returns or its evaluations."""
    cautions = normalizer_cautions(env)
    if "ClipReward" in _gymnasium_classes(env):
        cautions.append(_CLIP_REWARD)
    ale_options = sorted(ale.options_in_force(env))
    if ale_options:
        cautions.append(
            f"ALE's vector environment is built with {' and '.join(ale_options)}, so the returns are not the game's "
            "scores. Pass False for that in the factory. algo.reward_clip=1 clips for learning only."
        )
    if any(vars(layer).get("terminal_on_life_loss") for layer in layers_of(env) if isinstance(layer, Wrapper)):
        cautions.append("With terminal_on_life_loss, returns are those of single lives. Turn it off for whole games.")
    return cautions


def normalizer_cautions(env: Any) -> list[str]:
    """Return the warnings about those wrappers that keep statistics from one episode to the next."""
    classes = _gymnasium_classes(env)
    return [caution for name, caution in _NORMALIZERS.items() if name in classes]


def _gymnasium_classes(env: Any) -> set[str]:
    """Return the names of Gymnasium's classes among the layers. A vector wrapper has the ordinary one's name."""
    kinds = (kind for layer in layers_of(env) for kind in type(layer).__mro__)
    return {kind.__name__ for kind in kinds if kind.__module__.startswith("gymnasium.")}
