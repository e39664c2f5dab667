"""Refusing a command whose trials could not be compared with those that a stored Optuna study already has."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from omegaconf import DictConfig, OmegaConf
from optuna.distributions import BaseDistribution, CategoricalDistribution, check_distribution_compatibility
from optuna.study import Study

from pipeline.config.changes import MAY_CHANGE_ON_RESUME, leaves
from pipeline.config.hydra.mistakes import COMPOSING_ERRORS
from pipeline.config.hydra.settings import without_hydra
from pipeline.errors import ConfigError

_NEW_STUDY = "For a new study, choose another hydra.sweeper.study_name."
_ABSENT = "not given"
_ENV_ATTRIBUTE = "pipeline.env"
_MAY_CHANGE = MAY_CHANGE_ON_RESUME | {"seed"}  # the workers of one study may differ in their seeds

Changes = dict[str, tuple[str, str]]  # the old and the new value, by key


def refuse_changes(study: Study, changed: Changes) -> None:
    if changed:
        listed = "".join(f"\n  {key}: {old} then, {new} now" for key, (old, new) in changed.items())
        raise ConfigError(
            f"The study {study.study_name} has trials with other settings:{listed}\n"
            f"To add trials to it, put them back. {_NEW_STUDY}"
        )


def refuse_changed_ranges(study: Study, searched: Mapping[str, BaseDistribution]) -> None:
    """Refuse other choices, or another kind of range, for a key that the study has searched. Optuna keeps the first."""
    stored = {key: each for trial in study.trials for key, each in trial.distributions.items()}
    for key in sorted(stored.keys() & searched.keys()):
        try:
            check_distribution_compatibility(stored[key], searched[key])
        except ValueError:
            raise ConfigError(
                f"The study {study.study_name} has searched {key} as {_describe(stored[key])}, and Optuna cannot "
                f"change that to {_describe(searched[key])}. Put it back. {_NEW_STUDY}"
            ) from None


def _describe(distribution: BaseDistribution) -> str:
    if isinstance(distribution, CategoricalDistribution):
        return f"choice({','.join(map(str, distribution.choices))})"
    return repr(distribution)


def changed_overrides(
    study: Study, fixed: Mapping[str, str], searched: Collection[str], compose: Callable[[list[str]], DictConfig]
) -> Changes:
    """Return the fixed overrides that differ from those of the best trial, unless both give the same settings."""
    best = study.best_trial
    before = best.user_attrs  # the sweeper records each fixed override there
    changed = {}
    for key in sorted(before.keys() | fixed.keys()):
        section = key.lstrip("+~").partition(".")[0]
        is_tuned = section != "env" and (key in searched or key in best.params)
        if before.get(key) != fixed.get(key) and section not in _MAY_CHANGE and not is_tuned:
            changed[key] = (before.get(key, _ABSENT), fixed.get(key, _ABSENT))
    if not changed:
        return {}
    put_back = {key: value for key, value in fixed.items() if key not in changed}
    put_back |= {key: before[key] for key in changed if key in before}
    try:
        is_same = _settings(put_back, compose) == _settings(fixed, compose)
    except COMPOSING_ERRORS:  # the earlier command may have used files that are gone
        is_same = False
    return {} if is_same else changed


def record_env(study: Study, settings: DictConfig) -> None:
    """Keep the environment's settings with the study, since a file can change them with no override changing."""
    study.set_user_attr(_ENV_ATTRIBUTE, _env_of(settings))


def changed_env(study: Study, settings: DictConfig) -> Changes:
    """Return the environment's settings that differ from the recorded ones. Release 0.1.0 recorded none."""
    now = _env_of(settings)
    before = study.user_attrs.get(_ENV_ATTRIBUTE, now)
    keys = [key for key in sorted(before.keys() | now.keys()) if before.get(key) != now.get(key)]
    # A later release may add a setting, but a new keyword of the environment is a change.
    keys = [key for key in keys if key in before or key.startswith("env.kwargs.")]
    return {key: (before.get(key, _ABSENT), now.get(key, _ABSENT)) for key in keys}


def _env_of(settings: DictConfig) -> dict[str, str]:
    return dict(leaves(OmegaConf.to_container(settings.env), "env."))


def _settings(overrides: Mapping[str, str], compose: Callable[[list[str]], DictConfig]) -> Any:
    settings = compose([f"{key}={value}" for key, value in overrides.items()])
    return OmegaConf.to_container(without_hydra(settings))
