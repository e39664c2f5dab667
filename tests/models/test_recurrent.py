import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pipeline.models.cores.lstm import LSTMStack


def masked_loop(stack, x, state, first):
    """The LSTM's equations, written out."""
    parts = list(state.split([cell.hidden_size for cell in stack.cells for _ in "ch"], 1))
    outputs = []
    for inputs, reset in zip(x, first, strict=True):
        parts = [torch.where(reset[:, None], 0, part) for part in parts]
        for layer, cell in enumerate(stack.cells):
            c, h = parts[2 * layer : 2 * layer + 2]
            i, f, g, o = (inputs @ cell.weight_ih.T + h @ cell.weight_hh.T + cell.bias_ih + cell.bias_hh).chunk(4, 1)
            c = f.sigmoid() * c + i.sigmoid() * g.tanh()
            inputs = o.sigmoid() * c.tanh()
            parts[2 * layer : 2 * layer + 2] = c, inputs
        outputs.append(inputs)
    return torch.stack(outputs)


def stack_of(widths):
    stack = LSTMStack(3, widths)
    for parameter in stack.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    return stack


@pytest.mark.parametrize("spare_rows", [True, False])
@given(st.sampled_from([[4], [4, 6], [5, 2, 3]]), st.integers(1, 9), st.integers(1, 4), st.integers(0, 1000))
def test_unrolling_gives_the_outputs_and_gradients_of_a_masked_loop(spare_rows, widths, steps, agents, seed):
    torch.manual_seed(seed)
    stack, x = stack_of(widths), torch.randn(steps, agents, 3, requires_grad=True)
    state, first = torch.randn(agents, 2 * sum(widths)), torch.rand(steps + 1, agents) < 0.3
    valid = ~first[1:] if spare_rows else torch.ones(steps, agents, dtype=torch.bool)
    direction = torch.randn(int(valid.sum()), widths[-1])

    def results(outputs):
        return outputs[valid], torch.autograd.grad((outputs[valid] * direction).sum(), [x, *stack.parameters()])

    unroll = stack.unroll_with_spare_rows if spare_rows else stack.unroll
    ours, expected = unroll(x, state, first[:-1]), masked_loop(stack, x, state, first[:-1])
    torch.testing.assert_close(results(ours), results(expected), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("size", [1.0, 1e3, 1e6])
def test_nothing_of_a_spare_row_outlives_the_reset_however_large_its_input(size):
    torch.manual_seed(0)
    stack, x, first = stack_of([4]), torch.randn(2, 5, 3), torch.tensor([[False] * 5, [True] * 5])
    x[0] *= size
    outputs = stack.unroll_with_spare_rows(x, torch.randn(5, 8), first)
    torch.testing.assert_close(outputs[1], stack(x[1], torch.zeros(5, 8))[0])


def test_without_layers_the_input_passes_through():
    x = torch.ones(2, 3)
    assert torch.equal(LSTMStack(3, [])(x, torch.zeros(2, 0))[0], x)
