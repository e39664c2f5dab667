"""The rules by which a population's members are replaced and their settings are changed."""

from random import Random

import pytest

from pipeline.config.ranges import Choice, Interval
from pipeline.population.mutation import first_draws, mutated
from pipeline.population.record import Generation, Member, Outcome, Record
from pipeline.population.selection import choose_parents
from pipeline.population.table import write_table


@pytest.mark.parametrize(
    ("within", "allows"),
    [
        (Interval(1e-6, 1e-1, is_log=True), lambda value: 1e-6 <= float(value) <= 1e-1),
        (Interval(0, 0.12345678), lambda value: 0 <= float(value) <= 0.12345678),
        (Interval(1, 2, is_whole=True), lambda value: value in ("1", "2")),
        (Interval(1, 1000, is_log=True, is_whole=True), lambda value: 1 <= int(value) <= 1000),
        (Choice(("null", "0.2", "[1,2]")), lambda value: value in ("null", "0.2", "[1,2]")),
    ],
)
def test_a_mutation_always_changes_the_value_and_reaches_both_ends_without_leaving_the_range(within, allows):
    random = Random(0)
    values = [within.extremes[0]]
    for _ in range(2000):
        values.append(mutated({"key": values[-1]}, {"key": within}, 0, random)["key"])
        assert values[-1] != values[-2]
    assert all(map(allows, values))
    assert set(within.extremes) <= set(values[1:])


def test_the_first_draws_cover_a_logarithmic_range():
    draws = first_draws({"lr": Interval(1e-5, 1e-1, is_log=True)}, 4, Random(0))
    for exponent, rate in enumerate(sorted(float(draw["lr"]) for draw in draws), -5):
        assert 10**exponent <= rate <= 10 ** (exponent + 1)


@pytest.mark.parametrize(
    ("scores", "fraction", "parents"),
    [
        ([3, 1, 4, 2], 0.25, [0, 2, 2, 3]),
        ([3, 1, 4, 2], 0, [0, 1, 2, 3]),
        ([3, "failed", 4, "failed"], 0.25, [0, 2, 2, 2]),
        ([3, None, 4, 2], 0.25, [0, 1, 2, 2]),
        ([None, "failed"], 0.25, [0, 0]),
    ],
)
def test_the_worst_and_the_failed_go_on_from_the_best_and_one_without_a_score_from_itself(scores, fraction, parents):
    outcomes = [Outcome(1, 1, has_failed=True) if score == "failed" else Outcome(1, 1, score) for score in scores]
    assert choose_parents(outcomes, 10, fraction, Random(0)) == parents


def test_text_stays_text_in_the_table(tmp_path):
    member = Member(None, {"a": "'=1+1'", "b": "[1,2]", "c": "-0.5"}, Outcome(8, 1, -2.0))
    write_table(Record(dict.fromkeys("abc", ""), [], {}, 1, [Generation(8, [member])]), tmp_path)
    assert (tmp_path / "pbt.csv").read_text().splitlines()[1] == """0,0,,8,-2.0,'=1+1,"[1,2]",-0.5"""
