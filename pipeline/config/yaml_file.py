"""Reading one YAML file as editors, Windows and word processors leave it."""

import io
import json
import re
from pathlib import Path

import yaml
from omegaconf import DictConfig, ListConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from pipeline.errors import ConfigError

_STRAIGHT = r"""(?<!\w)("(?:[^"\\\n]|\\.)*"|'[^'\n]*')"""
_CURLY = r"(?:^|(?<=[\s\[{,]))(?:[\u201c\u201e]([^\n]*?)[\u201d\u201c]|\u2018([^\n]*?)\u2019)(?=\s*(?:$|[:,\]}#]))"
_ODD = re.compile(rf"{_STRAIGHT}|{_CURLY}|[\t\xa0\u202f\u200b\u2212]", re.MULTILINE)
_PLAIN = {"\t": "  ", "\xa0": " ", "\u202f": " ", "\u200b": "", "\u2212": "-"}


def read_text(path: Path) -> str:
    """With plain spaces, quotes and minus signs. What is inside straight quotes stays as it is."""
    try:
        text = path.read_text(json.detect_encoding(path.read_bytes()))  # YAML has JSON's rule for UTF-8, 16 and 32
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}, line {line}: this is not Unicode text. Save the file as UTF-8.") from None
    by_tab, by_space = (re.search(rf"^{indent}[^\s#]", text, re.MULTILINE) for indent in (" *\t[ \t]*", " +"))
    if by_tab and by_space:  # a tab's width would decide what belongs to what
        line = text.count("\n", 0, by_tab.start()) + 1
        raise ConfigError(f"{path}, line {line}: it is indented with a tab, and others with spaces. Use spaces.")
    return _ODD.sub(_plain, text)


def parse_yaml(text: str, path: Path) -> DictConfig | ListConfig:
    try:
        return OmegaConf.load(io.StringIO(text))
    except yaml.MarkedYAMLError as error:
        # An open quote or bracket is noticed later than it begins.
        unclosed = re.search("flow|quoted|simple key", error.context or "")
        mark = error.context_mark if unclosed else error.problem_mark
        line = mark.line if mark else 0
        cause = ", ".join(filter(None, [error.context, error.problem]))
        raise ConfigError(
            f"{path}, line {line + 1}: {cause}.\n  {[*text.splitlines(), ''][line].strip()}\n{_cure(cause)}"
        ) from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise ConfigError(f"{path}, line {line}: it holds a control character. Delete that.") from None
    except OmegaConfBaseException as error:
        raise ConfigError(f"{path}: {error.full_key}: {str(error).splitlines()[0]}. Check its ${{...}}.") from None
    except OSError:
        raise ConfigError(f"{path} holds one bare value. Write lines of key: value.") from None


def _plain(match: re.Match[str]) -> str:
    if match[1]:
        return match[1]
    if (quoted := match[2] if match[3] is None else match[3]) is not None:
        return "'{}'".format(quoted.replace("'", "''"))
    return _PLAIN[match[0]]


def _cure(cause: str) -> str:
    if "duplicate" in cause:
        return "Keep one of the two."
    if "escape" in cause:
        return "Put text with backslashes in single quotes."
    return "Check the indentation, that each colon has a space after it, and that quotes and brackets are closed."
