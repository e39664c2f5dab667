import torch

from pipeline.accel.flat import FlatWeights
from tests.models.builders import KINDS, build_model, play

SETTINGS, _ = KINDS["mixed spaces"]


def backward(model):
    batch = play(model)
    policy, values, _ = model.unroll(batch.observations, batch.initial_state, None, batch.first, True)
    (values.sum() + policy.entropy().sum()).backward()


def test_flattening_keeps_every_parameters_values_and_memory_layout():
    model = build_model(**SETTINGS)
    FlatWeights(model)
    torch.testing.assert_close(model.state_dict(), build_model(**SETTINGS).state_dict(), check_stride=True)


def test_each_parameter_has_a_part_of_the_vector_to_itself():
    model = build_model(**SETTINGS)
    vector = FlatWeights(model).parameters
    vector.copy_(torch.arange(len(vector)) + 1000)
    values = torch.cat([parameter.flatten() for parameter in model.parameters()])
    assert values.min() >= 1000
    assert len(values.unique()) == len(values)


def test_backward_fills_the_flat_gradients():
    plain = build_model(**SETTINGS)
    backward(plain)
    model = build_model(**SETTINGS)
    weights = FlatWeights(model)
    gradients = weights.attach_gradients()
    backward(model)
    torch.testing.assert_close(weights.views(gradients), [parameter.grad for parameter in plain.parameters()])


def test_arrays_carry_the_weights_and_the_normalisers_to_another_model():
    source, target = build_model(seed=1, **SETTINGS), build_model(seed=2, **SETTINGS)
    batch = play(source)
    source.update_observation_moments(batch.observations, batch.valid)
    source.returns.update(batch.reward.flatten(), batch.valid.flatten())
    FlatWeights(target).load_arrays(FlatWeights(source).to_arrays())
    torch.testing.assert_close(target.state_dict(), source.state_dict(), rtol=0, atol=0)


def test_loading_moves_no_tensor():
    model = build_model(**SETTINGS)
    weights = FlatWeights(model)
    addresses = [tensor.data_ptr() for tensor in model.state_dict().values()]
    weights.load_arrays(FlatWeights(build_model(seed=1, **SETTINGS)).to_arrays())
    assert [tensor.data_ptr() for tensor in model.state_dict().values()] == addresses
