"""The estimates against a slow reference, which goes through every possible resample."""

import itertools
import math
from statistics import fmean

import numpy as np
import pytest

from pipeline.report.estimates import interquartile_mean, mean_curve, mean_score, performance_profile

TASKS = [[0.1, 0.9, 0.4], [0.55, 1.5, 0.7], [0.2, -0.6, 0.33]]


def arrays(tasks):
    return [np.array(scores, float) for scores in tasks]


def slow_iqm(tasks):
    scores = sorted(itertools.chain(*tasks))
    cut = len(scores) // 4
    return fmean(scores[cut : len(scores) - cut])


def assert_interval(statistic, tasks, low, high, slack):
    """The ends must be at the quantiles 0.025 and 0.975 of all resamples, give or take `slack` for sampling."""
    draws = [itertools.product(scores, repeat=len(scores)) for scores in tasks]
    values = sorted(map(statistic, itertools.product(*draws)))
    for end, share in ((low, 0.025), (high, 0.975)):
        least, most = (values[int(len(values) * each)] for each in (share - slack, share + slack))
        assert least - 1e-9 <= end <= most + 1e-9


def test_the_iqm_and_its_interval_match_the_reference():
    value, low, high = interquartile_mean(arrays(TASKS))
    assert value == pytest.approx(slow_iqm(TASKS))
    assert_interval(slow_iqm, TASKS, low, high, slack=0.005)


@pytest.mark.parametrize(("tasks", "runs"), [(1, 1), (1, 3), (2, 2), (2, 3), (7, 5), (26, 3)])
def test_the_iqm_trims_whole_runs_however_large_they_are(tasks, runs):
    scores = np.random.default_rng(0).normal(size=(tasks, runs))
    scores[0, 0], scores[-1, -1] = -1e12, 1e15
    assert interquartile_mean(list(scores)).value == pytest.approx(slow_iqm(scores.tolist()))


def test_the_profile_and_its_band_match_the_reference():
    def share_above(tasks):
        return fmean(score > 0.4 for scores in tasks for score in scores)

    profile = performance_profile(arrays(TASKS), np.array([-1, 0.4, 1.5]))
    assert profile.value == pytest.approx([1, 4 / 9, 0])
    assert_interval(share_above, TASKS, profile.low[1], profile.high[1], slack=0.01)


def test_the_mean_and_its_interval_match_the_reference():
    scores = [3, 1, 4, 15, 9]
    value, low, high = mean_score(np.array(scores))
    assert value == 6.4
    assert_interval(lambda tasks: fmean(tasks[0]), [scores], low, high, slack=0.005)


def test_differences_between_tasks_do_not_widen_an_interval():
    assert interquartile_mean(arrays([[0, 0], [10, 10]])) == pytest.approx((5, 5, 5))


def test_a_task_with_more_seeds_has_no_more_weight():
    tasks = arrays([[0] * 2, [10] * 6])
    assert interquartile_mean(tasks).value == pytest.approx(5)
    assert performance_profile(tasks, np.array([5])).value == [0.5]


def test_one_run_in_a_task_gives_no_interval():
    value, low, high = interquartile_mean(arrays([[1], [2, 4]]))
    assert value == pytest.approx(2) and math.isnan(low) and math.isnan(high)


def test_a_curve_has_no_band_after_a_run_has_ended():
    curve = mean_curve(np.arange(2), np.array([[1, 5], [3, np.nan]]))
    np.testing.assert_equal(curve[1:], ([2, 5], [1, np.nan], [3, np.nan]))
