"""Undoing what a word processor, a web page or the tab key does to the syntax of YAML."""

import re

# Each pattern matches text in straight quotes first, as group 1, so that such text is never changed.
_STRAIGHT = r"""(?<!\w)("(?:[^"\\\n]|\\.)*"|'[^'\n]*')"""
_SPACES = {"\t": "  ", "\xa0": " ", "\u202f": " ", "\u200b": ""}
_SPACE = re.compile(rf"{_STRAIGHT}|[{''.join(_SPACES)}]")
# These two enclose a whole key or value, so that no sentence is touched.
_OPENS = r"(^ *|[:-] +|[\[{,] *)"
_CLOSES = r"(?= *(?:$|[:,\]}#]))"
_IN_CURLY = r"(?:[\u201c\u201e]([^\u201c\u201d\n]*)[\u201c\u201d]|\u2018([^\u2018\n]*?)\u2019)"
_CURLY = re.compile(rf"{_STRAIGHT}|{_OPENS}{_IN_CURLY}{_CLOSES}", re.M)
_NUMBER = re.compile(rf"{_STRAIGHT}|{_OPENS}[\d._eE+\u2212-]+{_CLOSES}", re.M)
_BLOCK_OF_TEXT = re.compile(r"[:-]\s+[|>][\d+-]*\s*(#.*)?$", re.M)


def repair_pasted(text: str) -> str:
    """Return the text with plain spaces, quotes and minus signs, or unchanged if its meaning would be a guess."""
    indents_with_tabs = re.search(r"^ *\t[ \t]*[^\s#]", text, re.M)
    indents_with_spaces = re.search(r"^[ \xa0]+[^\s#]", text, re.M)
    if (indents_with_tabs and indents_with_spaces) or _BLOCK_OF_TEXT.search(text):
        return text
    text = _SPACE.sub(lambda match: match[1] or _SPACES[match[0]], text)
    text = _CURLY.sub(lambda match: match[1] or match[2] + _quoted(match[3] or match[4] or ""), text)
    return _NUMBER.sub(lambda match: match[1] or match[0].replace("\u2212", "-"), text)


def _quoted(text: str) -> str:
    return "'{}'".format(text.replace("'", "''"))
