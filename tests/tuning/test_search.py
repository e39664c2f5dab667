"""The tuner's decisions, on made-up rates."""

import numpy as np

from pipeline.topology.search import PoolSizes, Search

BUSY = dict.fromkeys(PoolSizes._fields, 1.0)
START = PoolSizes(1, 1, 1)


def steady(rate):
    return [rate] * 6


def settle(speed, start=START, usual=START, noise=0.0, seed=0):
    search, random = Search(start, usual, lambda sizes: max(sizes) <= 16), np.random.default_rng(seed)
    for _ in range(100):
        search.judge((speed(search.current) * (1 + noise * random.normal(size=6))).tolist(), BUSY)
        if search.settled:
            return search.accepted
    raise AssertionError("it never settled")


def test_it_climbs_and_descends_to_the_best_sizes():
    def speed(sizes):
        return 1000 * min(sizes.actors, 6) / (1 + 0.1 * sum(sizes))

    assert settle(speed) == settle(speed, start=PoolSizes(13, 4, 2)) == PoolSizes(6, 1, 1)


def test_after_a_rejection_the_yardstick_is_the_accepted_sizes_and_not_the_trial():
    search = Search(START, START, lambda _: True)
    search.judge(steady(100), BUSY)
    assert search.judge(steady(50), BUSY).endswith("rejected")
    assert search.current == START
    search.judge(steady(100), BUSY)
    assert search.judge(steady(80), BUSY).endswith("rejected")
    assert search.accepted == START


def in_turns(search, accepted, trial, turns):
    return [search.judge(accepted if search.current == START else trial, BUSY) for _ in range(turns)]


def test_a_gain_that_stays_within_the_noise_is_rejected():
    search = Search(START, START, lambda _: True)
    assert in_turns(search, [70, 130] * 3, [80, 140] * 3, turns=6)[-1].endswith("rejected")
    assert search.accepted == START


def test_a_gain_that_is_unclear_at_first_is_measured_until_it_is_clear():
    search = Search(START, START, lambda _: True)
    decisions = in_turns(search, [70, 130] * 3, [100, 160] * 3, turns=4)
    assert "unclear" in decisions[1]
    assert "kept" in decisions[3]
    assert search.accepted == PoolSizes(2, 1, 1)


def test_noise_alone_seldom_moves_it():
    assert sum(settle(lambda _: 100, noise=0.1, seed=seed) != START for seed in range(50)) < 12


def test_the_machines_default_is_tried_first_and_an_idle_stage_gets_no_more():
    search = Search(START, PoolSizes(5, 2, 1), lambda _: True)
    search.judge(steady(100), BUSY)
    assert search.current == PoolSizes(5, 2, 1)
    idle = Search(START, START, lambda _: True)
    idle.judge(steady(100), dict.fromkeys(PoolSizes._fields, 0.1))
    assert idle.settled
