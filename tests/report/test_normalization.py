from pathlib import Path

import pytest

from pipeline import ConfigError
from pipeline.report.normalization import read_scales


def scale_in(text, encoding="utf-8"):
    Path("scores.csv").write_bytes(text.encode(encoding))
    return read_scales(Path("scores.csv"), {"task": ["ALE/SpaceInvaders-v5", "SpaceInvaders"]})["task"]


@pytest.mark.parametrize(
    "text",
    [
        "task,low,high\nALE/SpaceInvaders-v5,-1.5,1668.7",
        '\ufeffReference scores\r\n\r\nGame, Human score, Random, Note\r\nSpace Invaders, "1,668.7", -1.5, "a, b"\r\n',
        "env.id;min;max\n;;\nspace_invaders;\N{MINUS SIGN}1,5;1.668,7\nTotal;n/a\n",
        "\tTask\tLow\tHigh\n0\tSpaceInvaders\t-1.5\t1\N{NO-BREAK SPACE}668.7\n",
        "task,low,high,human\nSpaceInvaders,-15e-1,1668.7,3\nSpaceInvaders,-1.5,1668.7,3\n",
    ],
)
def test_a_table_is_read_as_people_save_it(text):
    assert scale_in(text) == (-1.5, 1668.7)


def test_other_rows_show_which_decimal_mark_a_table_has():
    assert scale_in("task;low;high\nSpaceInvaders;0;1.668\nPong;-20,7;14,6") == (0, 1668)
    assert scale_in("task;low;high\nSpaceInvaders;0;1.668\nPong;-20.7;14.6") == (0, 1.668)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header"),
        ("SpaceInvaders,0,1", "no header"),
        ("task,random,human,max\nSpaceInvaders,0,1,2", "columns 'human' and 'max'"),
        ("task,low,high\nALE/SpaceInvader-v5,0,1", "no row for ALE/SpaceInvaders-v5. Did you mean"),
        ("task,low,high\nSpaceInvaders,0", "line 2: '' cannot be read"),
        ("task,low,high\nSpaceInvaders,0,nan", "line 2: 'nan' cannot be read"),
        ('task,low,high\nSpaceInvaders,0,"1,668"', "line 2: '1,668' cannot be read as one number"),
        ("task,low,high\nSpaceInvaders,0,1,668.7", "line 2, has more cells than headings"),
        ("task,low,high,source\nSpaceInvaders,0,1,668.7,Mnih", "line 2, has more cells than headings"),
        ("task,low,high\nSpaceInvaders,1,1", "above its low one"),
        ("task,low,high\nSpaceInvaders,0,1\nSpaceInvaders,0,2", "lines 2 and 3"),
    ],
)
def test_a_table_that_is_wrong_or_ambiguous_is_refused(text, message):
    with pytest.raises(ConfigError, match=message):
        scale_in(text)


def test_a_table_in_utf_16_is_refused_with_the_cure():
    with pytest.raises(ConfigError, match="Save it as CSV in UTF-8"):
        scale_in("task,low,high\nSpaceInvaders,0,1", "utf-16")
