import pytest
import torch

from pipeline.algorithms import losses


def column(*values):
    return torch.tensor(values)[:, None]


TWO_OF_THREE = losses.mean_weights(column(True, True, False))


def test_the_value_loss_is_the_mean_squared_error_of_valid_rows():
    assert losses.value_loss(column(1.0, 2.0, 99.0), column(0.0, 5.0, 0.0), TWO_OF_THREE) == 5


def test_the_policy_gradient_loss_weighs_valid_log_probabilities_by_their_advantages():
    assert losses.policy_gradient_loss(column(-1.0, -2.0, -99.0), column(4.0, -1.0, 1.0), TWO_OF_THREE) == 1


@pytest.mark.parametrize(
    ("ratio", "advantage", "loss", "slope"),
    [(1.1, 2, -2.2, -2), (1.5, 2, -2.4, 0), (0.5, 2, -1.0, -2), (0.5, -2, 1.6, 0), (1.5, -2, 3.0, 2)],
)
def test_clipping_stops_only_the_moves_that_already_gained(ratio, advantage, loss, slope):
    ratios = column(ratio).requires_grad_()
    actual = losses.clipped_policy_loss(ratios, column(advantage), 0.2, column(1.0))
    actual.backward()
    assert (actual.item(), ratios.grad.item()) == pytest.approx((loss, slope))


def test_standardizing_ignores_rows_that_are_not_valid():
    assert losses.standardized(column(1.0, 5.0, 99.0), TWO_OF_THREE)[:2, 0].tolist() == pytest.approx([-1, 1])


def test_a_lone_valid_row_standardizes_to_zero():
    assert losses.standardized(column(3.0, 7.0), losses.mean_weights(column(True, False)))[0] == 0


def test_the_average_of_no_valid_rows_is_zero():
    assert losses.average(column(3.0, 7.0), losses.mean_weights(column(False, False))) == 0
