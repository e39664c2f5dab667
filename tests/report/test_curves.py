import numpy as np

from pipeline.report.curves import Curve, band_of, thinned


def curve(x, y):
    return Curve(np.array(x, float), np.array(y, float))


def test_a_point_is_the_mean_of_its_window():
    assert thinned(*curve([1, 2, 3, 4], [0, 2, 4, 12]), points=10, window=2).y.tolist() == [0, 1, 3, 8]


def test_thinning_skips_no_value():
    thin = thinned(*curve(range(9), [0, 8, 0, 0, 0, 0, 0, 4, 0]), points=3)
    assert (thin.x.tolist(), thin.y.tolist()) == ([0, 4, 8], [0, 2, 1])


def test_a_huge_or_infinite_value_spoils_no_later_point():
    assert thinned(*curve(range(5), [1e30, np.inf, 1, np.nan, 2]), points=10).y.tolist() == [1e30, 1, 2]


def test_a_short_seed_is_not_carried_past_its_end():
    band = band_of([curve([10, 20], [0, 2]), curve([10, 15, 20, 30], [4, 5, 6, 8])])
    assert band.mean.tolist() == [2, 3, 4, 8]
    assert (band.low.tolist(), band.high.tolist()) == ([0, 1, 2, 8], [4, 5, 6, 8])
    assert band.runs.tolist() == [2, 2, 2, 1]


def test_seeds_that_end_a_batch_apart_are_equally_long():
    assert band_of([curve([0, 1000], [0, 0]), curve([0, 1004], [2, 2])]).mean.tolist() == [1, 1]


def test_seeds_that_never_overlap_are_both_drawn():
    assert band_of([curve([10], [1]), curve([50, 60], [5, 6])]).mean.tolist() == [1, 5, 6]
