"""The layers for large tensors on a CPU against torch's own, in float64."""

import copy

import pytest
import torch
from torch import nn

from pipeline.models import kernels
from pipeline.models.cores.gru import GRUStack

pytestmark = pytest.mark.skipif(not kernels._HAS_BOTH_LIBRARIES, reason="this torch does not multiply with MKL")

INPUTS = {
    "rows": lambda: torch.randn(512, 70),
    "sequences": lambda: torch.randn(32, 16, 70),
    "transposed": lambda: torch.randn(70, 512).T,
    "some columns": lambda: torch.randn(512, 101)[:, 3:73],
    "one row repeated": lambda: torch.randn(70).expand(512, 70),
}


@pytest.fixture(autouse=True)
def seeded_and_as_on_amd(monkeypatch):
    torch.manual_seed(0)
    monkeypatch.setattr(kernels, "_MKL_IS_SLOW", True)


def operators_in(work):
    with torch.autograd.profiler.profile() as profile:
        work()
    return [event.name for event in profile.function_events]


def results(layer, x, finish):
    x = x.detach().requires_grad_()
    output = layer(x)
    return [each.double() for each in (output, *torch.autograd.grad(finish(output), [x, *layer.parameters()]))]


def plain_twin(layer, kind):
    twin = copy.deepcopy(layer).double()
    twin.__class__ = kind
    return twin


@pytest.mark.parametrize("finish", [torch.sum, lambda output: output.sin().sum()], ids=["sum", "sines"])
@pytest.mark.parametrize(("outputs", "bias"), [(64, True), (200, False)])
@pytest.mark.parametrize("form", INPUTS)
def test_a_dense_layer_and_its_gradients(form, outputs, bias, finish):
    layer, x = kernels.Linear(70, outputs, bias), INPUTS[form]()
    assert operators_in(lambda: results(layer, x, finish)).count("mkldnn::_linear_pointwise") == 3
    expected = results(plain_twin(layer, nn.Linear), x.double(), finish)
    torch.testing.assert_close(results(layer, x, finish), expected, rtol=1e-4, atol=1e-3)


def test_mkl_keeps_the_work_where_it_is_fast(monkeypatch):
    monkeypatch.setattr(kernels, "_MKL_IS_SLOW", False)
    operators = operators_in(lambda: nn.Sequential(kernels.Linear(70, 64), kernels.Tanh())(torch.randn(512, 70)))
    assert {"aten::addmm", "aten::tanh"} <= set(operators)
    assert "mkldnn::_linear_pointwise" not in operators


def test_a_gradient_can_be_differentiated_again():
    def penalty_gradient(layer, x):
        (slopes,) = torch.autograd.grad(layer(x.requires_grad_()).tanh().sum(), x, create_graph=True)
        return torch.autograd.grad(slopes.square().mean(), layer.weight)[0].double()

    layer, x = kernels.Linear(70, 64), torch.randn(512, 70)
    expected = penalty_gradient(plain_twin(layer, nn.Linear), x.double())
    torch.testing.assert_close(penalty_gradient(layer, x), expected, rtol=1e-4, atol=1e-6)


def test_tanh_and_its_gradient():
    x = torch.cat([torch.linspace(-12, 12, 2**14), torch.tensor([0, 1e-6, 1e30, -1e30, torch.inf, -torch.inf])])
    assert "aten::tanh" not in operators_in(lambda: kernels.Tanh()(x))
    expected = results(nn.Tanh(), x.double(), torch.sum)
    output, gradient = results(kernels.Tanh(), x, torch.sum)
    torch.testing.assert_close(output, expected[0], rtol=0, atol=2e-7)
    torch.testing.assert_close(gradient, expected[1], rtol=0, atol=5e-7)


def test_torchs_transforms_still_work():
    layer, x = kernels.Linear(70, 64), torch.randn(2, 512, 70)
    torch.testing.assert_close(torch.func.vmap(layer)(x), layer(x), rtol=1e-4, atol=1e-5)


def test_inputs_of_the_wrong_width_get_torchs_error():
    with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
        kernels.Linear(70, 64)(torch.randn(512, 71))


@pytest.mark.parametrize("name", ["LSTMCell", "GRUCell"])
def test_a_cell_takes_the_step_of_torchs(name):
    def step(cell, x, h, c):
        return torch.cat(cell(x, (h, c))) if name == "LSTMCell" else cell(x, h)

    cell, tensors = getattr(kernels, name)(64, 128), [torch.randn(128, size) for size in (64, 128, 128)]
    assert "mkldnn::_linear_pointwise" in operators_in(lambda: step(cell, *tensors))
    expected = step(plain_twin(cell, getattr(nn, name)), *(tensor.double() for tensor in tensors))
    torch.testing.assert_close(step(cell, *tensors).double(), expected, rtol=1e-4, atol=1e-5)


@torch.no_grad()
def test_a_predictors_lstm_step_is_torchs_and_leaves_its_inputs_alone(monkeypatch):
    monkeypatch.setattr(kernels, "_MKL_IS_SLOW", False)
    cell, inputs = kernels.LSTMCell(64, 128), torch.randn(128, 64 + 2 * 128)
    x, h, c = inputs.split([64, 128, 128], dim=1)
    before = inputs.clone()
    assert "aten::lstm_cell" not in operators_in(lambda: cell(x, (h, c)))
    expected = plain_twin(cell, nn.LSTMCell)(x.double(), (h.double(), c.double()))
    torch.testing.assert_close(cell(x, (h, c)), expected, rtol=1e-4, atol=1e-5, check_dtype=False)
    assert torch.equal(inputs, before)


def test_a_wide_grus_gradients():
    def gradients(core, x, state):
        return torch.autograd.grad(core.unroll(x, state, first).square().mean(), list(core.parameters()))

    core, x, state, first = GRUStack(32, [256]), torch.randn(8, 16, 32), torch.randn(16, 256), torch.rand(8, 16) < 0.2
    expected = gradients(copy.deepcopy(core).double(), x.double(), state.double())
    torch.testing.assert_close(gradients(core, x, state), expected, rtol=1e-4, atol=1e-6, check_dtype=False)
