"""Against references that take one stretch of one episode at a time and spell out each paper's sums."""

from math import prod
from typing import NamedTuple

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pipeline.algorithms import returns

numbers, fractions = st.floats(-5, 5), st.floats(0, 1)
caps = st.floats(0.5, 1.5)


class Row(NamedTuple):
    reward: float
    value: float
    bootstrap: float = 0.0
    ratio: float = 1.0
    terminated: bool = False
    truncated: bool = False
    valid: bool = True


@st.composite
def rollouts(draw):
    """One list of rows per agent. Rows that are not valid hold junk, and may also come in mid-episode."""
    steps, spare_rows = draw(st.integers(1, 19)), draw(st.booleans())
    flags = st.sampled_from([(False, False)] * 6 + [(True, False), (False, True), (True, True)])
    present = st.sampled_from([True] * 9 + [False])
    columns = [[] for _ in range(draw(st.integers(1, 3)))]
    for column in columns:
        for _ in range(steps):
            spare = spare_rows and column and (column[-1].terminated or column[-1].truncated)
            if spare or not draw(present):
                column.append(Row(1e3, -1e3, 1e3, valid=False))
            else:
                column.append(Row(*draw(st.tuples(numbers, numbers, numbers, st.floats(0, 3))), *draw(flags)))
    return columns


def field(columns, name):
    return torch.tensor([[getattr(row, name) for row in column] for column in columns]).T


def linked(columns):
    reward, value, bootstrap, _, terminated, truncated, valid = (field(columns, name) for name in Row._fields)
    return returns.link_steps(reward, value, bootstrap, valid, terminated, terminated | truncated)


def stretches(column):
    stretch = []
    for row in column:
        if row.valid:
            stretch.append(row)
        if stretch and (row.terminated or row.truncated or not row.valid):
            yield stretch
            stretch = []
    if stretch:
        yield stretch


def assert_matches(estimate, columns, reference):
    """`reference(rewards, values, ratios)` gives a (target, advantage) per step; `values` has one more entry."""
    expected = []
    for column in columns:
        for rows in stretches(column):
            values = [row.value for row in rows] + [0.0 if rows[-1].terminated else rows[-1].bootstrap]
            expected += reference([row.reward for row in rows], values, [row.ratio for row in rows])
    actual = torch.stack(estimate, -1).transpose(0, 1)[field(columns, "valid").T]
    torch.testing.assert_close(actual, torch.tensor(expected).reshape(-1, 2), rtol=1e-3, atol=1e-3)


@given(rollouts(), fractions)
def test_n_step_returns_equal_the_naive_sums(columns, gamma):
    def reference(r, v, _):
        n = len(r)
        targets = [sum(gamma**i * r[t + i] for i in range(n - t)) + gamma ** (n - t) * v[n] for t in range(n)]
        return [(targets[t], targets[t] - v[t]) for t in range(n)]

    assert_matches(returns.n_step(linked(columns), gamma), columns, reference)


@given(rollouts(), fractions, fractions)
def test_gae_equals_the_naive_sums(columns, gamma, lambda_):
    def reference(r, v, _):
        n = len(r)
        deltas = [r[t] + gamma * v[t + 1] - v[t] for t in range(n)]
        advantages = [sum((gamma * lambda_) ** i * deltas[t + i] for i in range(n - t)) for t in range(n)]
        return [(v[t] + advantages[t], advantages[t]) for t in range(n)]

    assert_matches(returns.gae(linked(columns), gamma, lambda_), columns, reference)


@given(rollouts(), fractions, fractions, caps, caps)
def test_vtrace_equals_the_naive_sums(columns, gamma, lambda_, max_rho, max_c):
    def reference(r, v, ratios):
        n = len(r)
        c = [lambda_ * min(max_c, ratio) for ratio in ratios]
        deltas = [min(max_rho, ratios[t]) * (r[t] + gamma * v[t + 1] - v[t]) for t in range(n)]
        targets = [v[s] + sum(gamma ** (t - s) * prod(c[s:t]) * deltas[t] for t in range(s, n)) for s in range(n + 1)]
        return [(targets[s], r[s] + gamma * targets[s + 1] - v[s]) for s in range(n)]

    estimate = returns.vtrace(linked(columns), field(columns, "ratio"), gamma, lambda_, max_rho, max_c)
    assert_matches(estimate, columns, reference)


@given(rollouts(), fractions)
def test_vtrace_on_policy_is_the_n_step_return(columns, gamma):
    steps, valid = linked(columns), field(columns, "valid")
    targets = returns.vtrace(steps, torch.ones_like(steps.values), gamma, 1.0, 1.0, 1.0).targets
    torch.testing.assert_close(targets[valid], returns.n_step(steps, gamma).targets[valid], rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(("terminated", "truncated", "target"), [(True, False, 1), (False, True, 6), (True, True, 1)])
def test_only_a_truncation_without_a_termination_bootstraps(terminated, truncated, target):
    column = [Row(1.0, 0.0, 10.0, 1.0, terminated, truncated), Row(100.0, 100.0)]
    assert returns.n_step(linked([column]), 0.5).targets[0, 0] == target


def test_within_an_episode_the_learners_value_is_preferred_to_the_predictors():
    assert linked([[Row(0.0, 1.0, 7.0), Row(0.0, 2.0, 9.0)]]).next_values[:, 0].tolist() == [2.0, 9.0]
