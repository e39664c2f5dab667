import math
from dataclasses import replace

import pytest
import torch
from torch.nn.utils import prune

from pipeline import TrainingError
from pipeline.algorithms.objective import Objective
from tests.learning.algorithms import ALGORITHMS, CASES, DESCENT, runtime_of, train_round, updates_on
from tests.models.builders import KINDS, Dense, build_model, play


def first_backward(algorithm, sequences):
    sequences = sequences.to(algorithm.device)
    algorithm.model.update_observation_moments(sequences.observations, sequences.valid)
    batch, fresh, _ = next(algorithm.minibatches(sequences, 0))
    return algorithm.backward(batch, fresh, 0.01, 0)


def gradients_of(model):
    return {name: parameter.grad.cpu() for name, parameter in model.named_parameters()}


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("count", [0, 1])
def test_a_batch_with_one_valid_step_or_none_leaves_all_finite(algorithm, count):
    model = build_model(lstm=[8])
    valid = (torch.arange(24) < count).reshape(6, 4)
    learner, batch = runtime_of(model, epochs=3, **ALGORITHMS[algorithm]), replace(play(model), valid=valid)
    figures = train_round(learner, batch) + train_round(learner, play(model))
    assert all(math.isfinite(value) for update in figures for value in update.values())
    assert all(tensor.isfinite().all() for tensor in model.state_dict().values())


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_what_a_spare_row_holds_changes_nothing(algorithm):
    def weights_after(junk):
        model = build_model(lstm=[8])
        batch = play(model)
        assert not batch.valid.all()
        for tensor in (batch.observations[0], batch.reward, batch.log_prob, batch.next_value):
            tensor[~batch.valid] = junk
        train_round(runtime_of(model, **ALGORITHMS[algorithm]), batch)
        return model.state_dict()

    torch.testing.assert_close(weights_after(50.0), weights_after(0.0))


@pytest.mark.parametrize("limit", [0.01, 1e6, None])
def test_only_a_gradient_over_the_limit_is_scaled_down_to_it(limit):
    model = build_model()
    learner = runtime_of(model, max_grad_norm=limit, lr=1.0, entropy_coef=0.0, **DESCENT)
    before = learner.algorithm.weights.parameters.clone()
    norm = train_round(learner, play(model))[0]["grad_norm"]
    assert norm > 0.01
    assert (learner.algorithm.weights.parameters - before).norm().item() == pytest.approx(
        min(norm, limit or norm), rel=1e-3
    )


def test_gradients_do_not_pile_up_between_updates():
    model = build_model(normalize_returns=False)
    algorithm, batch = runtime_of(model).algorithm, play(model)
    assert algorithm.backward(batch, True, 0.0, 0)["grad_norm"] == algorithm.backward(batch, True, 0.0, 0)["grad_norm"]


def test_a_gradient_that_is_not_finite_stops_training_with_the_weights_from_before():
    model = build_model()
    batch, learner = play(model), runtime_of(model)
    before = learner.algorithm.weights.parameters.clone()
    batch.reward[0, 0] = math.inf
    with pytest.raises(TrainingError, match="update 1"):
        train_round(learner, batch)
    assert torch.equal(learner.algorithm.weights.parameters, before)
    assert all(tensor.isfinite().all() for tensor in model.state_dict().values())


def test_each_epoch_has_every_sequence_once():
    model = build_model()
    sequences = replace(play(model, agents=12), version=torch.arange(12).expand(6, 12))
    batches = [update.batch for update in updates_on(runtime_of(model, minibatches=3, epochs=2), sequences)]
    epochs = torch.cat([batch.version[0] for batch in batches]).reshape(2, 12)
    assert epochs.sort().values.tolist() == [list(range(12))] * 2


def test_a_shuffled_sequence_keeps_its_own_memory_and_actions():
    model = build_model(lstm=[8], normalize_observations=False)
    algorithm = runtime_of(model, minibatches=3).algorithm
    for batch, _, _ in algorithm.minibatches(play(model, agents=12, masked=True), 0):
        log_probs, _, _, _ = Objective(model).evaluate(batch)
        torch.testing.assert_close(log_probs[batch.valid], batch.log_prob[batch.valid])


def test_valid_rows_are_counted_once_however_many_epochs():
    model = build_model()
    learner, sequences = runtime_of(model, minibatches=2, epochs=3), play(model, agents=8)
    counted = sum(update.new_steps for update in updates_on(learner, sequences))
    counts = {counted, learner.progress.steps, model.returns.count.item(), model.normalizers[0].moments.count.item()}
    assert (learner.progress.updates, counts) == (6, {sequences.valid.sum().item()})


def test_lag_is_the_updates_since_the_weights_that_acted():
    model = build_model()
    figures = train_round(runtime_of(model, epochs=3), play(model))
    assert [(update["policy_lag"], update["policy_lag_max"]) for update in figures] == [(0, 0), (1, 1), (2, 2)]


@pytest.mark.parametrize("kind", KINDS)
def test_every_parameter_gets_a_gradient(kind):
    settings, masked = KINDS[kind]
    model = build_model(**settings)
    runtime_of(model).algorithm.backward(play(model, masked=masked), True, 0.01, 0)
    assert [name for name, gradient in gradients_of(model).items() if not gradient.any()] == []


@pytest.mark.parametrize("spare_rows", [True, False])
@pytest.mark.parametrize(("kind", "algorithm"), CASES)
def test_learning_stays_on_the_models_device_and_reads_nothing_back(kind, algorithm, spare_rows):
    """A meta tensor has no values, and refuses to be mixed with a CPU's."""
    settings, masked = KINDS[kind]
    model = build_model(**settings)
    sequences = play(model, steps=3, masked=masked, spare_rows=spare_rows)
    learner = runtime_of(model.to("meta"), rollout=3, batch_size=6, minibatches=2, **ALGORITHMS[algorithm]).algorithm
    figures = first_backward(learner, sequences)
    assert {tensor.device.type for tensor in (*figures.values(), *learner.state_dict().values())} == {"meta"}


@pytest.mark.gpu
@pytest.mark.parametrize("spare_rows", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_gradients_on_a_gpu_are_those_on_a_cpu(kind, spare_rows):
    def gradients_on(device):
        settings, masked = KINDS[kind]
        model = build_model(**settings)
        sequences = play(model, masked=masked, spare_rows=spare_rows)
        first_backward(runtime_of(model.to(device), **ALGORITHMS["impala"]).algorithm, sequences)
        return gradients_of(model)

    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        torch.testing.assert_close(gradients_on("cuda"), gradients_on("cpu"), rtol=1e-2, atol=1e-3)


def move_parameters(module):
    """Give them memory of their own, as `to()` does, and `flatten_parameters()` on a GPU."""
    for parameter in module.parameters():
        parameter.data = parameter.data.clone()


class MovesItsParameters(Dense):
    def forward(self, observations):
        move_parameters(self)
        return super().forward(observations)


def weights_after_rounds(model, between):
    learner = runtime_of(model)
    for seed in range(3):
        train_round(learner, play(build_model(seed=seed)))
        between(model)
    return learner.algorithm.weights.to_arrays(), model.state_dict()


@pytest.mark.parametrize("cut_loose", [torch.nn.Module.zero_grad, move_parameters])
def test_a_callback_that_cuts_the_flat_views_loose_changes_nothing(cut_loose):
    expected = weights_after_rounds(build_model(), lambda model: None)
    torch.testing.assert_close(weights_after_rounds(build_model(), cut_loose), expected, rtol=0, atol=0)


def test_an_encoder_that_moves_its_parameters_in_every_pass_learns_as_any_other():
    moving, still = (
        weights_after_rounds(build_model(encoder=kind), lambda model: None) for kind in (MovesItsParameters, Dense)
    )
    torch.testing.assert_close(moving, still, rtol=0, atol=0)


@pytest.mark.parametrize("optimizer", ["adam", "rmsprop"])
@pytest.mark.parametrize("layer", ["towers", "policy_head", "value_head"])
def test_a_layer_that_is_frozen_in_mid_run_stays_where_it_is_and_the_others_go_on(optimizer, layer):
    model = build_model()
    learner = runtime_of(model, optimizer=optimizer)
    train_round(learner, play(model))
    model.get_submodule(layer).requires_grad_(False)
    before = {name: parameter.detach().clone() for name, parameter in model.named_parameters()}
    train_round(learner, play(model))
    still = {name for name, parameter in model.named_parameters() if torch.equal(parameter, before[name])}
    assert still == {name for name in before if name.startswith(layer)}


def reload_by_assignment(model):
    model.load_state_dict({name: tensor.clone() for name, tensor in model.state_dict().items()}, assign=True)


def replace_the_value_head(model):
    model.value_head = torch.nn.Linear(model.value_head.in_features, 1)


@pytest.mark.parametrize("replace_parameters", [reload_by_assignment, replace_the_value_head])
def test_a_parameter_that_is_replaced_is_an_error_since_it_would_never_learn(replace_parameters):
    with pytest.raises(TrainingError, match=r"\.weight has been replaced.* in place"):
        weights_after_rounds(build_model(), replace_parameters)


def test_a_pruned_layer_goes_on_learning():
    model = build_model()
    learner = runtime_of(model)
    prune.identity(model.value_head, "weight")  # which keeps the parameter, under another name
    before = model.value_head.weight_orig.detach().clone()
    train_round(learner, play(model))
    assert not torch.equal(model.value_head.weight_orig, before)
