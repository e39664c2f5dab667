"""The fast unrolls of `ssm` and `attention`, against plain loops that follow their definitions."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.models.cores.attention import AttentionStack
from pipeline.models.cores.interface import Core
from pipeline.models.cores.scan import linear_scan
from pipeline.models.cores.ssm import SSMStack
from pipeline.transport.caches import apply_updates, update_size

WIDTHS = st.sampled_from([[4], [8, 4], [4, 12, 8]])
SEEDS = st.integers(0, 1000)


def ssm_by_definition(stack, x, first):
    """Run one agent from an empty state."""
    first_inputs = []
    for inputs, reset in zip(x, first, strict=True):
        is_new = reset or not first_inputs
        first_inputs.append(stack.first_input.summary(inputs).tanh() if is_new else first_inputs[-1])
    for layer in stack.layers:
        decay = torch.exp(torch.complex(-layer.log_rate.exp(), layer.phase / 10))
        h = 0
        outputs = []
        for inputs, first_input, reset in zip(x, first_inputs, first, strict=True):
            written = layer.write(inputs)
            h = decay * (0 if reset else h) + (1 - decay.abs() ** 2).sqrt() * torch.complex(written[::2], written[1::2])
            outputs.append(layer.readout(torch.view_as_real(h).flatten(), torch.cat([inputs, first_input])))
        x = torch.stack(outputs)
    return x


def attention_by_definition(stack, x, first):
    """Run one agent from an empty state, keeping its whole episode in a list."""
    for layer in stack.layers:
        heads, window = layer.age_bias.shape
        past = []
        outputs = []
        for inputs, reset in zip(x, first, strict=True):
            past = [] if reset else past
            angles = len(past) * layer.frequencies
            position = torch.cat([angles.sin(), angles.cos()])
            queries = layer.query(torch.cat([inputs, position])).view(heads, -1)
            found = torch.zeros_like(queries)
            if past:
                keys, values = map(torch.stack, zip(*past[::-1][:window], strict=True))  # the newest first
                scores = queries @ keys.T / len(position) ** 0.25 + 10 * layer.age_bias[:, : len(keys)]
                found = scores.softmax(1) @ values
            outputs.append(layer.readout(found.flatten(), inputs))
            key, value = layer.entry(inputs).chunk(2)
            past.append((key + position, value))
        x = torch.stack(outputs)
    return x


def randomized(stack):
    for name, parameter in stack.named_parameters():
        torch.nn.init.normal_(parameter, std=0.1 if "age_bias" in name else 0.5)
    return stack.double()


def assert_same_with_gradients(ours, expected, inputs):
    direction = torch.randn_like(expected)

    def results(outputs):
        return outputs, torch.autograd.grad((outputs * direction).sum(), inputs, materialize_grads=True)

    torch.testing.assert_close(results(ours), results(expected), rtol=1e-6, atol=1e-7)


def check_unroll(stack, by_definition, steps, agents, resets):
    x = torch.randn(steps, agents, 3, dtype=torch.float64, requires_grad=True)
    first = torch.rand(steps, agents) < resets
    inputs = [x, *stack.parameters()]
    state = torch.zeros(agents, stack.state_size, dtype=torch.float64)
    expected = torch.stack([by_definition(stack, x[:, agent], first[:, agent]) for agent in range(agents)], dim=1)
    assert_same_with_gradients(stack.unroll(x, state, first), expected, inputs)

    with torch.no_grad():  # the next rollout starts from a state that steps have made
        for row, reset in zip(x, first, strict=True):
            _, state = stack(row, state.masked_fill(reset[:, None], 0))
    first = torch.rand(steps, agents) < resets
    assert_same_with_gradients(stack.unroll(x, state, first), Core.unroll(stack, x, state, first), inputs)


@settings(max_examples=25)
@given(WIDTHS, st.integers(1, 12), st.integers(1, 3), st.sampled_from([0, 0.3]), SEEDS)
def test_the_ssms_unroll_and_its_gradients(widths, steps, agents, resets, seed):
    torch.manual_seed(seed)
    check_unroll(randomized(SSMStack(3, widths)), ssm_by_definition, steps, agents, resets)


@settings(max_examples=25)
@given(WIDTHS, st.sampled_from([1, 3, 8]), st.integers(1, 12), st.integers(1, 2), st.sampled_from([0, 0.3]), SEEDS)
def test_attentions_unroll_and_its_gradients(widths, window, steps, agents, resets, seed):
    torch.manual_seed(seed)
    check_unroll(randomized(AttentionStack(3, widths, window, heads=2)), attention_by_definition, steps, agents, resets)


@pytest.mark.parametrize("window", [5, 40])
def test_attention_over_a_rollout_of_several_blocks(window):
    torch.manual_seed(0)
    check_unroll(randomized(AttentionStack(3, [4], window)), attention_by_definition, 90, 2, 0.02)


def test_attention_goes_on_in_an_episode_that_never_ends():
    torch.manual_seed(0)
    stack = randomized(AttentionStack(3, [4], window=3))
    state = torch.randn(1, stack.state_size, dtype=torch.float64)
    state[:, -1] = 2 * 3 * 256 - 4
    x = torch.randn(9, 1, 3, dtype=torch.float64)
    first = torch.zeros(9, 1, dtype=torch.bool)
    torch.testing.assert_close(stack.unroll(x, state, first), Core.unroll(stack, x, state, first))
    for row in x:
        _, state = stack(row, state)
    assert state[0, -1] == 3 * 256 + 5


def test_the_scans_gradients_are_the_numerical_ones():
    torch.manual_seed(0)
    arguments = [torch.randn(shape, dtype=torch.complex128, requires_grad=True) for shape in [3, (5, 2, 3), (2, 3)]]
    first = torch.tensor([[1, 0], [0, 0], [0, 1], [1, 0], [0, 0]], dtype=torch.bool)
    assert torch.autograd.gradcheck(linear_scan, (*arguments, first))


@pytest.mark.parametrize("columns", [slice(None), np.array([0, 2])])
@torch.no_grad()
def test_an_update_makes_the_state_that_a_whole_step_gives(columns):
    torch.manual_seed(0)
    stack = AttentionStack(3, [4, 8], window=3)
    states = np.zeros((3, stack.state_size), np.float32)
    for x in torch.randn(8, 3, 3):
        expected = states.copy()
        expected[columns] = stack(x, torch.tensor(states))[1].numpy()[columns]
        updates = stack.update(x, torch.tensor(states))[1].numpy()
        assert updates.shape[1] == update_size(stack.state_size, stack.caches()) == 13
        for _ in range(2):
            apply_updates(states, updates, stack.caches(), columns)
            np.testing.assert_array_equal(states, expected)
