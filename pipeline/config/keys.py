"""The messages for a key that is not a setting, or whose value cannot be resolved."""

import dataclasses
import difflib
from collections.abc import Sequence

from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from pipeline.config.schema import Config

# The names that other trainers, and `pipeline.train`, use for some settings.
_OTHER_NAMES = {
    "learning_rate": "algo.lr",
    "ent_coef": "algo.entropy_coef",
    "n_steps": "algo.rollout",
    "buffer_size": "algo.replay_size",
    "learning_starts": "algo.replay_start",
    "gradient_steps": "algo.replay_ratio",
    "train_freq": "algo.replay_ratio",
    "tau": "algo.target_tau",
    "clip_range_vf": "algo.value_clip",
    "n_envs": "env.num_envs",
    "envs": "env.num_envs",
    "run_dir": "hydra.run.dir",
}


def explain_unknown(key: str, value: object) -> str:
    """Return the message for a key that is not a setting, with the nearest keys that are."""
    known = _known_keys()
    last = key.rpartition(".")[2].replace("-", "_")
    by_last = {name.rpartition(".")[2]: name for name in known}
    # The right name in the wrong section comes first, then a misspelling.
    nearest = (
        [name for name in known if name == _OTHER_NAMES.get(last)]
        or [name for name in known if name.rpartition(".")[2] == last]
        or difflib.get_close_matches(key, known, n=1, cutoff=0.7)
        or [by_last[name] for name in difflib.get_close_matches(last, by_last, n=1, cutoff=0.7)]
    )
    fix = f"Did you mean {' or '.join(nearest)}?" if nearest else "`pipeline train --cfg job` lists them."
    shown = "" if isinstance(value, dict | None) else f", so it cannot be {value}"
    return f"{key} is not a setting{shown}. {fix}"


def _known_keys() -> list[str]:
    known = ["hydra.run.dir", "hydra.sweep.dir"]
    for name, default in dataclasses.asdict(Config()).items():
        known.append(name)
        if isinstance(default, dict):
            known += [f"{name}.{inner}" for inner in default]
    return known


def explain_value(error: OmegaConfBaseException, overrides: Sequence[str]) -> str:
    """Return the message for a value that is missing or whose ${...} cannot be resolved."""
    key = error.full_key
    if isinstance(error, MissingMandatoryValue):
        return f"{key} has no default. Add {key}=VALUE."
    if key:
        typed = [override for override in overrides if override.lstrip("+").startswith(f"{key}=")]
    else:
        typed = [override for override in overrides if "${" in override]
    return (
        f"{', '.join(typed) or key or 'A setting'}: {first_line(error)}. "
        r"${...} takes another setting, as in ${seed}, or a variable, as in ${oc.env:HOME}. For plain text, write \${."
    )


def first_line(error: BaseException) -> str:
    return str(error).partition("\n")[0].rstrip(".")
