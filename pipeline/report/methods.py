"""Giving each method one name and one colour, which it has in every task, chart and table."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pipeline.report.population import MEMBER
from pipeline.report.run import Run
from pipeline.report.settings import Settings, described, is_seed, value_of, varying_keys

# Okabe and Ito's palette, which readers with colour blindness can tell apart. A violet replaces its faint yellow.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6a3d9a", "#222222")
GREY = "#b6bdc7"
_KEYS_IN_NAME = 3  # a name has more only where fewer would not tell the methods apart


class Method(NamedTuple):
    """A way to train, which is compared with others on one or more tasks."""

    position: int  # from 0, in legends and tables; the methods with a colour come first
    name: str

    @property
    def has_colour(self) -> bool:
        return self.position < len(COLOURS)

    @property
    def colour(self) -> str:
        return COLOURS[self.position] if self.has_colour else GREY


def method_keys(runs: Sequence[Run]) -> list[str]:
    """Return the settings that differ between these runs, seeds aside, with the most telling first."""
    settings = [run.settings for run in runs]
    keys = [key for key in varying_keys(settings) if not is_seed(key, settings)]
    # The keys that a sweep varies come first, and the callbacks' many arguments last.
    return sorted(keys, key=lambda key: (not any(f"{key}=" in run.name for run in runs), key.startswith("callbacks")))


def name_methods(runs: Sequence[Run], keys_by_task: Mapping[str, Sequence[str]]) -> list[tuple[str, list[str]]]:
    """Return the name of each run's method and the keys in that name, given one run of each method in each task.

    A name has the algorithm and the core where those differ, and then the settings that are still needed to tell apart
    the runs of a task. What differs only between tasks, such as a preset's tuning, is not in it.
    """
    traits = [(_algorithm(own), _core(own), _member(own)) for own in map(_own_settings, runs)]
    differs = [len(set(values)) > 1 for values in zip(*traits, strict=True)]
    families: defaultdict[tuple[str, str, str], list[int]] = defaultdict(list)
    for number, family in enumerate(traits):
        families[family].append(number)
    named = {}
    for family, numbers in families.items():
        members = [runs[number] for number in numbers]
        keys = _keys_in_name(members, keys_by_task)
        words = [word for word, is_shown in zip(family, differs, strict=True) if is_shown]
        for number, label in zip(numbers, _labels(members, keys), strict=True):
            name = ", ".join(filter(None, [*words, label])) or ", ".join(filter(None, family))
            named[number] = name, keys
    return [named[number] for number in range(len(runs))]


def ordered_methods(mean_ranks: Mapping[str, float], first: Sequence[str]) -> dict[str, Method]:
    """Return the methods by name. Those in `first` lead, and the best of the others get the remaining colours.

    They are then in the order of their names, so that colours do not change with the scores as runs go on.
    """
    names = [name for name in dict.fromkeys(first) if name in mean_ranks]
    others = sorted(mean_ranks.keys() - set(names), key=lambda name: (mean_ranks[name], name))
    free = max(len(COLOURS) - len(names), 0)
    names += sorted(others[:free], key=natural_order) + sorted(others[free:], key=natural_order)
    return {name: Method(position, name) for position, name in enumerate(names)}


def natural_order(name: str) -> list[str | float]:
    """Return a key for sorting, by which `lr=1e-05` comes before `lr=0.001`."""
    parts = re.split(r"(\d+(?:\.\d+)?(?:e[-+]\d+)?)", name)
    return [float(part) if number % 2 else part for number, part in enumerate(parts)]


def _own_settings(run: Run) -> Settings:
    """Return the settings with what the run's role overrides in their place."""
    prefix = f"policies.{run.role}."
    own = {key.removeprefix(prefix): value for key, value in run.settings.items() if key.startswith(prefix)}
    return run.settings | own


def _algorithm(settings: Settings) -> str:
    if target := value_of(settings, "algo._target_"):
        return _class_name(target)
    if value_of(settings, "algo.clip") is not None:
        return "APPO"
    return {"vtrace": "IMPALA", "nstep": "A3C"}.get(value_of(settings, "algo.returns"), "APPO")


def _core(settings: Settings) -> str:
    if target := value_of(settings, "model.memory._target_"):
        name = _class_name(target)
        return name.removesuffix("Stack") if target.startswith("pipeline.") else name
    if not value_of(settings, "model.lstm"):
        return "Feed-forward"
    return "Nav LSTM" if value_of(settings, "model.core") == "nav" else "LSTM"


def _member(settings: Settings) -> str:
    return f"Member {settings[MEMBER]}" if MEMBER in settings else ""


def _class_name(target: str) -> str:
    return re.split("[.:]", target)[-1]


def _keys_in_name(runs: Sequence[Run], keys_by_task: Mapping[str, Sequence[str]]) -> list[str]:
    """Return enough keys to tell apart the runs of each task. A preset changes many settings, and one can name it."""
    tasks = [[run for run in runs if run.task == task] for task in dict.fromkeys(run.task for run in runs)]
    keys = list(
        dict.fromkeys(key for task in tasks for key in keys_by_task[task[0].task] if _distinct(task, [key]) > 1)
    )
    if len(tasks) == 1 and len(keys) <= _KEYS_IN_NAME:
        return keys
    # A setting that is tuned to each task would give one method several names, so it is the last choice.
    keys.sort(key=lambda key: _distinct(runs, [key]) - max(_distinct(task, [key]) for task in tasks))
    chosen: list[str] = []
    for key in keys:
        if any(_distinct(task, [*chosen, key]) > _distinct(task, chosen) for task in tasks):
            chosen.append(key)
    return chosen


def _distinct(runs: Sequence[Run], keys: Sequence[str]) -> int:
    return len({tuple(map(run.settings.get, keys)) for run in runs})


def _labels(runs: Sequence[Run], keys: Sequence[str]) -> list[str]:
    """Return each run's values of these keys as a label. Values that look equal once shortened are numbered."""
    brief = [described(run.settings, keys) for run in runs]
    whole = [tuple(run.settings.get(key, "") for key in keys) for run in runs]
    labels = []
    for label, values in zip(brief, whole, strict=True):
        alike = sorted({other for other, text in zip(whole, brief, strict=True) if text == label})
        labels.append(label if len(alike) == 1 else f"{label} (#{alike.index(values) + 1})")
    return labels
