"""Reading one YAML file. A file with syntax errors is repaired if pasting caused them, and refused otherwise."""

import io
import json
import re
from pathlib import Path

import yaml
from omegaconf import DictConfig, ListConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pipeline.config.pasted import repair_pasted
from pipeline.errors import ConfigError

_SPACE = r"[\xa0\u202f\u200b]"  # to YAML these are letters, so they end up in keys and values
_USE_SPACES = "Replace each tab, non-breaking space and zero-width space there with plain spaces."
_USE_QUOTES = "Replace its curly quotes with straight ones."
_HIDDEN_KEY = re.compile(rf"(-|\S+:){_SPACE}")
# Unquoted keys and values that are valid YAML but do not mean what they seem to, each with its fix.
_LOOKALIKES = {
    rf"{_SPACE}.*|.*{_SPACE}(#\s.*)?": _USE_SPACES,
    r"[\u201c\u201e][^\u201c\u201d]*[\u201c\u201d]?": _USE_QUOTES,
    r"\u2018([^\u2018]*\u2019|[^\u2019]*)": _USE_QUOTES,
    r"[\d._eE+-]*(\u2212[\d._eE+-]+)+": "Replace its long minus with a hyphen.",
}


def _read_text(path: Path) -> str:
    try:
        return path.read_text(json.detect_encoding(path.read_bytes()))  # YAML has JSON's rule for UTF-8, 16 and 32
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}, line {line}: this is not Unicode text. Save the file as UTF-8.") from None


def read_yaml(path: Path) -> tuple[str, DictConfig | ListConfig]:
    """Return the text that was parsed, and its content."""
    text = _read_text(path)
    try:
        return text, _parse(text, path)
    except ConfigError:
        repaired = repair_pasted(text)
        return repaired, _parse(repaired, path)


def _parse(text: str, path: Path) -> DictConfig | ListConfig:
    try:
        if not text.isascii():
            _refuse_lookalikes(text, path)
        return OmegaConf.load(io.StringIO(text))
    except yaml.MarkedYAMLError as error:
        # An open quote or bracket is noticed later than it begins.
        unclosed = re.search("flow|quoted|simple key", error.context or "")
        mark = error.context_mark if unclosed else error.problem_mark
        line = mark.line if mark else 0
        cause = ", ".join(filter(None, [error.context, error.problem]))
        written = [*text.splitlines(), ""][line]
        raise ConfigError(f"{path}, line {line + 1}: {cause}.\n  {written.strip()}\n{_fix(cause, written)}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise ConfigError(f"{path}, line {line}: it holds a control character. Delete that.") from None
    except OmegaConfBaseException as error:
        raise ConfigError(f"{path}: {error.full_key}: {str(error).splitlines()[0]}. Check its ${{...}}.") from None
    except OSError:
        raise ConfigError(f"{path} holds one bare value. Write lines of key: value.") from None


def _refuse_lookalikes(text: str, path: Path) -> None:
    for token in yaml.scan(text):
        if not (isinstance(token, yaml.ScalarToken) and token.plain):
            continue
        start = token.start_mark
        fixes = [fix for form, fix in _LOOKALIKES.items() if re.fullmatch(form, token.value, re.DOTALL)]
        if _HIDDEN_KEY.match(token.value) and not text[: start.index].rstrip(" ").endswith(":"):
            fixes.append(_USE_SPACES)
        if fixes:
            raise ConfigError(
                f"{path}, line {start.line + 1}: YAML would take {token.value!r} for one piece of text.\n"
                f"{fixes[0]} If it is that text, put it inside straight quotes."
            )


def _fix(cause: str, written: str) -> str:
    if "duplicate" in cause:
        return "Keep one of the two."
    if "escape" in cause:
        return "Put text with backslashes in single quotes."
    if re.search(rf"\t|{_SPACE}", written):
        return _USE_SPACES
    return "Check the indentation, that each colon has a space after it, and that quotes and brackets are closed."
