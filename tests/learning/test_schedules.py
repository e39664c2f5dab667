import pytest

from pipeline.algorithms.schedules import scheduled_rates
from pipeline.config.schema import AlgoConfig, Config


def rates(steps, seconds=0.0, total_steps=100, max_seconds=None, **algo):
    ends = {"lr": 1.0, "lr_final_scale": 0.0, "entropy_coef": 2.0, "entropy_final_scale": 0.5, "schedule": "linear"}
    config = Config(algo=AlgoConfig(**ends | algo), total_steps=total_steps, max_seconds=max_seconds)
    return scheduled_rates(config, steps, seconds)


@pytest.mark.parametrize(("steps", "expected"), [(0, (1, 2)), (25, (0.75, 1.75)), (100, (0, 1)), (150, (0, 1))])
def test_linear_rates_go_to_their_final_scales_and_stay(steps, expected):
    assert rates(steps) == pytest.approx(expected)


@pytest.mark.parametrize(("steps", "lr"), [(0, 1), (25, (2 + 2**0.5) / 4), (50, 0.5), (100, 0), (150, 0)])
def test_the_cosine_schedule_is_half_a_wave(steps, lr):
    assert rates(steps, schedule="cosine").lr == pytest.approx(lr)


def test_schedule_steps_beats_the_budget():
    assert [rates(steps, schedule_steps=10).lr for steps in (5, 50)] == [0.5, 0]


def test_a_time_limit_does_not_change_a_schedule_in_steps():
    assert [rates(50, seconds, max_seconds=8).lr for seconds in (2, 6)] == [0.5, 0.5]


def test_a_time_limit_by_itself_sets_the_rate():
    assert [rates(50, seconds, total_steps=None, max_seconds=8).lr for seconds in (2, 6)] == [0.75, 0.25]


def test_rates_are_constant_without_a_budget():
    assert rates(10**9, 1e6, total_steps=None) == (1, 2)
