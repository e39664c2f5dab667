"""Write docs/settings.md from the schema, its checks and the options in conf/: python tools/settings_page.py"""

import dataclasses
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from types import NoneType
from typing import Any, NamedTuple, get_args, get_origin

from omegaconf import OmegaConf

from pipeline.algorithms.settings import ON_POLICY_SETTINGS, R2D2_SETTINGS, REPLAY_SETTINGS, SAC_SETTINGS
from pipeline.config import schema
from pipeline.config.checks import RULES

ROOT = Path(__file__).resolve().parents[1]
PAGE = ROOT / "docs/settings.md"

_OPENING = """\
# Settings

<!-- tools/settings_page.py writes this page from pipeline/config/schema.py. Edit the comments there, and run it. -->

This page lists every setting of `pipeline train`. Change one with `key=value`, as in `algo.lr=3e-4`.

Where an option of `algo=` or `model=` has a default of its own, it follows the general one. The default algorithm is
`appo`. A [preset](configuration.md#presets) such as `env=cartpole` also tunes some settings for its task, so add
`--cfg job` to a command to see the values that it would use.
"""
_TYPE_NAMES = {
    bool: "boolean",
    int: "integer",
    float: "number",
    str: "text",
    list: "list",
    dict: "mapping",
    Any: "mapping or list",
}
_COMMENTED_FIELD = re.compile(r"((?:^    # .*\n)+)    (\w+):", re.MULTILINE)


class Section(NamedTuple):
    """A heading of the page, with its table."""

    title: str
    introduction: str
    prefix: str
    fields_of: type
    only: tuple[str, ...] | None = None  # None is every field that no other section names


_OFF_POLICY_SETTINGS = (*REPLAY_SETTINGS, *R2D2_SETTINGS, *SAC_SETTINGS)
_SECTIONS = [
    Section(
        "The run",
        "Training ends at the first of `total_steps`, `max_seconds` and `target_return`. "
        "Hydra's own `hydra.run.dir` names the [run folder](runs.md).",
        "",
        schema.Config,
    ),
    Section("The environment", "[Environments](environments.md) explains these.", "env.", schema.EnvConfig),
    Section("The model", "[Models](models.md) explains these.", "model.", schema.ModelConfig),
    Section(
        "Every algorithm",
        "[Algorithms](algorithms.md) explains these. A setting that the chosen algorithm does not use gets a warning.",
        "algo.",
        schema.AlgoConfig,
    ),
    Section(
        "On-policy algorithms",
        "These are for [PPO, IMPALA and GA3C](algorithms.md#ppo-impala-and-ga3c).",
        "algo.",
        schema.AlgoConfig,
        ON_POLICY_SETTINGS,
    ),
    Section(
        "Off-policy algorithms",
        "These are for R2D2 and SAC, which learn from a [replay buffer](algorithms.md#replay).",
        "algo.",
        schema.AlgoConfig,
        _OFF_POLICY_SETTINGS,
    ),
    Section(
        "Roles",
        "These need a plus, as in `+policies.prey.frozen=true`. [Several agents](multiagent.md#roles) explains them.",
        "policies.ROLE.",
        schema.RoleConfig,
    ),
    Section(
        "Topology",
        "A size that is null is [chosen from the job's CPUs and the environment](configuration.md#topology).",
        "topology.",
        schema.TopologyConfig,
    ),
    Section("Recovery", "[Recovery and resume](recovery.md) explains these.", "recovery.", schema.RecoveryConfig),
    Section(
        "Snapshots", "[Trajectories](trajectories.md#recording) explains these.", "snapshots.", schema.SnapshotsConfig
    ),
]


def page() -> str:
    """Return the text of the page."""
    options = dict(_options())
    lines = [_OPENING]
    for section in _SECTIONS:
        lines += [f"## {section.title}\n", f"{section.introduction}\n"]
        lines += ["| Key | Default | Type and allowed values | Meaning |", "|---|---|---|---|"]
        lines += [*_rows(section, options), ""]
    return "\n".join(lines)


def _rows(section: Section, options: dict[str, Any]) -> Iterator[str]:
    meanings = _meanings(section.fields_of)
    defaults = section.fields_of()
    for field in _fields(section):
        key = section.prefix + field.name
        if field.name not in meanings:
            raise ValueError(f"{key} has no meaning. Write one in a comment above its field in schema.py.")
        default = _default(key, getattr(defaults, field.name), options)
        yield f"| `{key}` | {default} | {_allowed(key, field.type)} | {meanings[field.name]} |"


def _fields(section: Section) -> list[dataclasses.Field]:
    fields = [field for field in dataclasses.fields(section.fields_of) if not dataclasses.is_dataclass(field.type)]
    if section.only:
        return [field for field in fields if field.name in section.only]
    elsewhere = {name for other in _SECTIONS if other.prefix == section.prefix for name in other.only or ()}
    return [field for field in fields if field.name not in elsewhere]


def _meanings(fields_of: type) -> dict[str, str]:
    """Return the comment above each field, on one line."""
    found = _COMMENTED_FIELD.findall(inspect.getsource(fields_of))
    return {name: " ".join(line.removeprefix("    # ") for line in comment.splitlines()) for comment, name in found}


def _options() -> Iterator[tuple[str, Any]]:
    """Yield the name of each option of `algo=` and `model=`, and its settings as seen from the top level."""
    for group in ("algo", "model"):
        for path in sorted((ROOT / "conf" / group).glob("*.yaml")):
            settings = OmegaConf.to_container(OmegaConf.load(path))
            is_global = path.read_text().startswith("# @package _global_")
            yield path.stem, settings if is_global else {group: settings}


def _default(key: str, general: Any, options: dict[str, Any]) -> str:
    if key == "callbacks":
        general = _default_callbacks()
    group, _, name = key.partition(".")
    parts = [f"`{_as_typed(general)}`"]
    for option, settings in options.items():
        value = settings.get(group, {}).get(name, general)
        if value != general:
            is_long = isinstance(value, dict) or name == "_target_"
            parts.append(f"{option} sets it" if is_long else f"{option}: `{_as_typed(value)}`")
    return "<br>".join(parts)


def _default_callbacks() -> list[str]:
    choices = OmegaConf.load(ROOT / "conf/config.yaml").defaults
    return next(list(choice.callbacks) for choice in choices if OmegaConf.is_dict(choice) and "callbacks" in choice)


def _as_typed(value: Any) -> str:
    """Return a value as it is written on the command line."""
    if isinstance(value, list):
        return f"[{','.join(map(_as_typed, value))}]"
    if isinstance(value, float):
        return f"{value:g}"
    if isinstance(value, bool):
        return str(value).lower()
    return "null" if value is None else str(value)


def _allowed(key: str, annotation: Any) -> str:
    kinds = (annotation,) if get_origin(annotation) in (None, list, dict) else get_args(annotation)
    names = " or ".join(_TYPE_NAMES[get_origin(kind) or kind] for kind in kinds if kind is not NoneType)
    nullable = ", or null" if NoneType in kinds else ""
    if key not in RULES:
        return f"{names.capitalize()}{nullable}"
    _, rule = RULES[key]
    rule = re.sub(r"\[?\{.*\}\]?", r"`\g<0>`", rule).replace("2**", "2^")
    rule = re.sub(rf"^a (whole number|number|{names}) ", "", rule)  # the type has said so
    return f"{names.capitalize()}: {rule}{nullable}"


if __name__ == "__main__":
    PAGE.write_text(page())
