"""Warnings about wrappers with which a run trains, but does not report or repeat as its user would expect."""

from typing import Any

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
    """Return a warning for each of Gymnasium's wrappers in `env` that a setting should replace."""
    cautions = normalizer_cautions(env)
    if "ClipReward" in _gymnasium_classes(env):
        cautions.append(_CLIP_REWARD)
    return cautions


def normalizer_cautions(env: Any) -> list[str]:
    """Return the warnings about those wrappers that keep statistics from one episode to the next."""
    classes = _gymnasium_classes(env)
    return [caution for name, caution in _NORMALIZERS.items() if name in classes]


def _gymnasium_classes(env: Any) -> set[str]:
    """Return the names of Gymnasium's classes among the layers. A vector wrapper has the ordinary one's name."""
    kinds = (kind for layer in layers_of(env) for kind in type(layer).__mro__)
    return {kind.__name__ for kind in kinds if kind.__module__.startswith("gymnasium.")}
