"""Parsing overrides with Hydra's grammar, and adding the inner quotes that it needs around paths and accents."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import OverrideParseException
from omegaconf import OmegaConf

from pipeline.errors import ConfigError

_FOLDER_KEYS = ("hydra.run.dir", "hydra.sweep.dir")
_PATH_KEYS = (*_FOLDER_KEYS, "init_from")
_SIMPLE = re.compile(r"[\w/.+:-]*", re.ASCII)  # a value that plainly needs no quotes
_STRUCTURED = re.compile(r"""\s*(['"\[{]|\w+\()""")  # the start of a quoted value, a list, a mapping or a function
_ACCENTED = re.compile(r"[^\0-\x7f\s\u2018-\u201f\u2212]")  # not ASCII, and not a pasted space, quote or minus


def key_of(override: str) -> str:
    """Return an override's key, without a leading + but with a leading ~."""
    return override.lstrip("+").partition("=")[0]


def unresolved(overrides: Any) -> list[str]:
    """Return a list of overrides in Hydra's settings as typed. Reading its items would resolve their ${...}."""
    return [str(override) for override in OmegaConf.to_container(overrides) or ()]


def search_path_of(overrides: Sequence[str]) -> list[str]:
    """Return the folders of a `hydra.searchpath` override, except those that need interpolation."""
    given = parse_overrides([override for override in overrides if override.startswith("hydra.searchpath=")])
    folders = given[0].value() if given else None
    if not isinstance(folders, list):
        return []
    return [str(folder) for folder in folders if "${" not in str(folder)]


def search_path_override(config_dir: str) -> str:
    """Return the override that does what --config-dir does, for commands that do not take Hydra's flags."""
    return f"hydra.searchpath=[{quoted(f'file://{Path(config_dir).expanduser().absolute()}')}]"


def parse_overrides(overrides: Sequence[str]) -> list[Override]:
    try:
        return OverridesParser.create().parse_overrides(list(overrides))
    except OverrideParseException as error:
        raise ConfigError(explain_grammar(error)) from None


def explain_grammar(error: OverrideParseException) -> str:
    """Return a message for an override that Hydra cannot parse, with the likeliest fix."""
    key, equals, value = error.override.partition("=")
    if not equals or not key or not re.fullmatch(r"[+~]*[\w./@$-]+", key, re.ASCII):
        fix = "Write key=value, with no spaces around the =, and put a path that has spaces in quotes."
    elif re.search(r"[\xa0\u2018-\u201f\u2212]", value):
        fix = "It has curly quotes, a non-breaking space or a long minus, as pasted text often does. Type it again."
    elif sum(map(value.count, "[{(")) != sum(map(value.count, "]})")):
        fix = "Close its brackets. If it has spaces, put the whole argument in quotes, or the shell splits it."
    elif " while evaluating " in error.message:  # one of the grammar's functions
        fix = f"{error.message.splitlines()[1]}."
    else:
        fix = f"""Write a list as {key}=[a,b], and put text with special characters in inner quotes: '{key}="a=b"'."""
    return f"Cannot read {error.override}. {fix}"


def quote_text(overrides: Sequence[str], is_sweep: bool = False) -> list[str]:
    """Return the overrides with inner quotes where Hydra needs them, since the shell has removed the user's own.

    An override that Hydra can already use is left as it is, because folders are named from its text.
    """
    return [_quote(override, is_sweep) for override in overrides]


def _quote(override: str, is_sweep: bool) -> str:
    key, _, value = override.partition("=")
    if _SIMPLE.fullmatch(value):
        return override
    name = key_of(override)
    parsed = _try_to_parse(override)
    if parsed and (name not in _PATH_KEYS or not parsed.is_sweep_override() or _STRUCTURED.match(value)):
        return override
    if name in _PATH_KEYS:
        pieces = list(_split_paths(value)) if is_sweep and name not in _FOLDER_KEYS else [value]
    elif _STRUCTURED.match(value) or value.count("{") != value.count("}"):
        return override
    elif "/" in value or _try_to_parse(_ACCENTED.sub("x", override)):
        pieces = value.split(",") if is_sweep or "/" not in value else [value]
    else:
        return override
    if parsed and pieces == value.split(","):
        return override
    return f"{key}={','.join(map(quoted, pieces))}"


def _split_paths(value: str) -> Iterator[str]:
    """Yield the paths of a sweep. A comma separates two, unless it is in the name of an existing file or folder."""
    pieces = value.split(",")
    while pieces:
        joined = (",".join(pieces[:count]) for count in range(len(pieces), 0, -1))
        path = next((path for path in joined if os.path.exists(_expand_home(path))), pieces[0])  # noqa: PTH110
        yield path
        del pieces[: path.count(",") + 1]


def quoted(text: str) -> str:
    return QuotedString(_expand_home(text), Quote.single).with_quotes()


def _expand_home(path: str) -> str:
    """Expand a leading ~, which shells leave as it is after `hydra.run.dir=`."""
    return os.path.expanduser(path)  # noqa: PTH111


def _try_to_parse(override: str) -> Override | None:
    try:
        return parse_overrides([override])[0]
    except ConfigError:
        return None
