"""Undoing what a word processor, a web page or the tab key does to the syntax of YAML."""

import re

_STRAIGHT = r"""(?<!\w)("(?:[^"\\\n]|\\.)*"|'[^'\n]*')"""
_SPACES = {"\t": "  ", "\xa0": " ", "\u202f": " ", "\u200b": ""}
_SPACE = re.compile(rf"{_STRAIGHT}|[{''.join(_SPACES)}]")
# A whole key or value, so that no sentence is touched.
_OPENS, _CLOSES = r"(^ *|[:-] +|[\[{,] *)", r"(?= *(?:$|[:,\]}#]))"
_IN_CURLY = r"(?:[\u201c\u201e]([^\u201c\u201d\n]*)[\u201c\u201d]|\u2018([^\u2018\n]*?)\u2019)"
_CURLY = re.compile(rf"{_STRAIGHT}|{_OPENS}{_IN_CURLY}{_CLOSES}", re.M)
_NUMBER = re.compile(rf"{_STRAIGHT}|{_OPENS}[\d._eE+\u2212-]+{_CLOSES}", re.M)
_BLOCK_OF_TEXT = re.compile(r"[:-]\s+[|>][\d+-]*\s*(#.*)?$", re.M)


def mended(text: str) -> str:
    """For a file that cannot be read as it is. It stays as it is where its meaning would be a guess."""
    by_tab, by_space = (re.search(rf"^{indent}[^\s#]", text, re.M) for indent in (" *\t[ \t]*", "[ \xa0]+"))
    if (by_tab and by_space) or _BLOCK_OF_TEXT.search(text):
        return text
    text = _SPACE.sub(lambda match: match[1] or _SPACES[match[0]], text)
    text = _CURLY.sub(lambda match: match[1] or match[2] + _quoted(match[3] or match[4] or ""), text)
    return _NUMBER.sub(lambda match: match[1] or match[0].replace("\u2212", "-"), text)


def _quoted(text: str) -> str:
    return "'{}'".format(text.replace("'", "''"))
