"""Reading a run's settings, and finding those that differ between runs."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from omegaconf import OmegaConf

from pipeline.config.changes import leaves
from pipeline.config.schema import MAX_EPISODE_STEPS, Config
from pipeline.report.logs import Starts
from pipeline.runs.folder import RunFolder

Settings = Mapping[str, str]  # by dotted key, as JSON

_NOT_SET = "not set"
_LONGEST_VALUE = 32


def read_settings(folder: RunFolder, starts: Starts) -> dict[str, str]:
    """Return the run's settings by dotted key, with the default of each setting that is newer than the run.

    They are not checked against the schema, so that a run of any release can be read.
    """
    stored: Any = OmegaConf.to_container(OmegaConf.load(folder.config), resolve=False)
    for name, default in asdict(Config()).items():
        section = stored.setdefault(name, default)
        if isinstance(section, dict) and isinstance(default, dict):
            stored[name] = default | section
    settings = dict(leaves(stored))
    if "callbacks.eval.args.n_eval_episodes" in settings:  # callbacks are not in the schema
        settings.setdefault("callbacks.eval.args.max_steps", str(MAX_EPISODE_STEPS))
    # A path into the run's own folder is not a difference between two runs.
    for run_path in sorted({str(folder.path), *starts.folders}, key=len, reverse=True):
        written = json.dumps(run_path, ensure_ascii=False)[1:-1]
        for end in '/"':
            settings = {key: text.replace(written + end, "RUN" + end) for key, text in settings.items()}
    return settings


def value_of(settings: Settings, key: str) -> Any:
    """Return a setting's value, or None if the run lacks that setting."""
    return json.loads(settings.get(key, "null"))


def every_key(runs: Iterable[Settings]) -> list[str]:
    return list(dict.fromkeys(key for settings in runs for key in settings))


def varying_keys(runs: Sequence[Settings]) -> list[str]:
    """Return the keys whose values differ. `allow_changes` is not among them, as it changes nothing that is learnt."""
    return [key for key in every_key(runs) if key != "allow_changes" and len({each.get(key) for each in runs}) > 1]


def is_seed(key: str, runs: Sequence[Settings]) -> bool:
    """Return whether a setting is the seed or follows it, as in `env.kwargs.map_seed=${seed}`."""
    return key.endswith("seed") and all(settings.get(key) == settings.get("seed") for settings in runs)


def as_text(stored: str | None) -> str:
    if stored is None:
        return _NOT_SET
    return json.loads(stored) if stored.startswith('"') else stored


def shortened(text: str) -> str:
    """Return a setting's value for a label: a long number rounded, or the end of a long text such as a path."""
    with suppress(ValueError):
        if "." in text and len(text) > 8:
            return f"{float(text):.4g}"
    return text if len(text) <= _LONGEST_VALUE else f"…{text[1 - _LONGEST_VALUE :]}"


def described(settings: Settings, keys: Sequence[str], shorten: Callable[[str], str] = shortened) -> str:
    """Return these settings for a label, such as `lr=0.001, epochs=2`."""
    last_parts = [key.rpartition(".")[2] for key in keys]
    names = {key: last if last_parts.count(last) == 1 else key for key, last in zip(keys, last_parts, strict=True)}
    return ", ".join(f"{names[key]}={shorten(as_text(settings.get(key)))}" for key in keys)
