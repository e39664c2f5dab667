import pytest
import torch

from pipeline.algorithms.optimizers import build_optimizer
from pipeline.config.schema import AlgoConfig


@pytest.mark.parametrize("eps", [1e-8, 1e-5, 0.1])
def test_adam_follows_torchs(eps):
    torch.manual_seed(0)
    ours = torch.randn(20, dtype=torch.float64)
    theirs = ours.clone().requires_grad_()
    adam = build_optimizer(ours, "adam")
    reference = torch.optim.Adam([theirs], lr=0.01, eps=eps)
    for number in range(1, 51):
        theirs.grad = torch.randn_like(ours) * torch.logspace(-7, 2, 20)
        adam.step(theirs.grad, [slice(0, 20)], AlgoConfig(optimizer_eps=eps), 0.01, number)
        reference.step()
    torch.testing.assert_close(ours, theirs.detach())


def test_rmsprop_starts_its_mean_at_one_and_has_eps_inside_the_root():
    parameter = torch.zeros(1)
    rmsprop, algo = build_optimizer(parameter, "rmsprop"), AlgoConfig(optimizer_eps=4.0, rmsprop_decay=0.5)
    rmsprop.step(torch.tensor([3.0]), [slice(0, 1)], algo, 0.1, 1)  # the mean square is (1 + 9) / 2 = 5
    assert parameter.item() == pytest.approx(-0.1 * 3 / 9**0.5)
    rmsprop.step(torch.tensor([-1.0]), [slice(0, 1)], algo, 0.2, 2)  # and then (5 + 1) / 2 = 3
    assert parameter.item() == pytest.approx(-0.1 + 0.2 / 7**0.5)
