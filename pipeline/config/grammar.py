"""Hydra's grammar for overrides, and adding the inner quotes that it wants around paths and accents."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import OverrideParseException

from pipeline.errors import ConfigError

_FOLDER_KEYS = ("hydra.run.dir", "hydra.sweep.dir")
_PATH_KEYS = (*_FOLDER_KEYS, "init_from")
_SIMPLE = re.compile(r"[\w/.+:-]*", re.ASCII)  # needs no quotes, and no parser to tell
_OPENERS = re.compile(r"""\s*(['"\[{]|\w+\()""")  # of a quoted value, a list, a mapping or a function


def key_of(override: str) -> str:
    """Without the plus that adds it. The ~ that deletes one stays."""
    return override.lstrip("+").partition("=")[0]


def search_path_override(config_dir: str) -> str:
    """What --config-dir does, for commands that compose without Hydra's flags."""
    return f"hydra.searchpath=[{_quoted(f'file://{Path(config_dir).expanduser().absolute()}')}]"


def parse_overrides(overrides: Sequence[str]) -> list[Override]:
    try:
        return OverridesParser.create().parse_overrides(list(overrides))
    except OverrideParseException as error:
        raise ConfigError(explain_grammar(error)) from None


def explain_grammar(error: OverrideParseException) -> str:
    key, equals, value = error.override.partition("=")
    if not equals or not key or not re.fullmatch(r"[+~]*[\w./@$-]+", key, re.ASCII):
        cure = "Write key=value, with no spaces around the =, and put a path that has spaces in quotes."
    elif re.search(r"[\xa0\u2018-\u201f\u2212]", value):
        cure = "It has curly quotes, a non-breaking space or a long minus, as pasted text often does. Type it again."
    elif sum(map(value.count, "[{(")) != sum(map(value.count, "]})")):
        cure = "Close its brackets. If it has spaces, put the whole argument in quotes, or the shell splits it."
    elif " while evaluating " in error.message:  # one of the grammar's functions
        cure = f"{error.message.splitlines()[1]}."
    else:
        cure = f"""Write a list as {key}=[a,b], and put text with special characters in inner quotes: '{key}="a=b"'."""
    return f"Cannot read {error.override}. {cure}"


def quote_text(overrides: Sequence[str], sweeping: bool = False) -> list[str]:
    """The shell has taken the user's quotes off. What Hydra can already use stays as it is, as it names folders."""
    return [_quote(override, sweeping) for override in overrides]


def _quote(override: str, sweeping: bool) -> str:
    key, _, value = override.partition("=")
    if _SIMPLE.fullmatch(value):
        return override
    name, parsed = key_of(override), _parse(override)
    if parsed and (name not in _PATH_KEYS or not parsed.is_sweep_override() or _OPENERS.match(value)):
        return override
    if name in _PATH_KEYS:
        pieces = list(_paths(value)) if sweeping and name not in _FOLDER_KEYS else [value]
    elif _OPENERS.match(value) or value.count("{") != value.count("}"):
        return override
    elif "/" in value or _parse(re.sub(r"[^\0-\x7f\s\u2018-\u201f\u2212]", "x", override)):
        pieces = value.split(",") if sweeping or "/" not in value else [value]
    else:
        return override
    if parsed and pieces == value.split(","):
        return override
    return f"{key}={','.join(map(_quoted, pieces))}"


def _paths(value: str) -> Iterator[str]:
    """A sweep's paths. A comma parts two, unless it is in the name of something that exists, such as a sweep's job."""
    pieces = value.split(",")
    while pieces:
        joined = (",".join(pieces[:count]) for count in range(len(pieces), 0, -1))
        path = next((path for path in joined if os.path.exists(_at_home(path))), pieces[0])  # noqa: PTH110
        yield path
        del pieces[: path.count(",") + 1]


def _quoted(text: str) -> str:
    return QuotedString(_at_home(text), Quote.single).with_quotes()


def _at_home(path: str) -> str:
    """Shells leave a ~ after `hydra.run.dir=` as it is."""
    return os.path.expanduser(path)  # noqa: PTH111


def _parse(override: str) -> Override | None:
    try:
        return parse_overrides([override])[0]
    except ConfigError:
        return None
