import math
from dataclasses import replace

import pytest
import torch

from pipeline import TrainingError
from pipeline.algorithms.on_policy import Learner
from pipeline.algorithms.schedules import Rates
from pipeline.config.schema import AlgoConfig
from tests.learning.settings import ALGORITHMS, DESCENT
from tests.models.builders import KINDS, build_model, play

RATES = Rates(lr=0.01, entropy_coef=0.01)


def learner_of(model, spare_rows=True, **algo):
    sizes = {"rollout": 6, "batch_size": 24, "minibatches": 1, "epochs": 1}
    return Learner(model, AlgoConfig(**sizes | algo), spare_rows, seed=0)


def train_round(learner, sequences):
    return [learner.update(batch, fresh, RATES) for batch, fresh in learner.minibatches(sequences)]


def gradients_of(model):
    return {name: parameter.grad.cpu() for name, parameter in model.named_parameters()}


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("count", [0, 1])
def test_a_batch_with_one_valid_step_or_none_leaves_all_finite(algorithm, count):
    model = build_model(lstm=[8])
    valid = (torch.arange(24) < count).reshape(6, 4)
    learner, batch = learner_of(model, epochs=3, **ALGORITHMS[algorithm]), replace(play(model), valid=valid)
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
        train_round(learner_of(model, **ALGORITHMS[algorithm]), batch)
        return model.state_dict()

    torch.testing.assert_close(weights_after(50.0), weights_after(0.0))


@pytest.mark.parametrize("limit", [0.01, 1e6, None])
def test_only_a_gradient_over_the_limit_is_scaled_down_to_it(limit):
    model = build_model()
    learner = learner_of(model, max_grad_norm=limit, **DESCENT)
    before = learner.weights.parameters.clone()
    norm = learner.update(play(model), True, Rates(1.0, 0.0))["grad_norm"]
    assert norm > 0.01
    assert (learner.weights.parameters - before).norm().item() == pytest.approx(min(norm, limit or norm), rel=1e-3)


def test_gradients_do_not_pile_up_between_updates():
    model = build_model(normalize_returns=False)
    learner, batch = learner_of(model), play(model)
    assert learner.backward(batch, True, 0.0)["grad_norm"] == learner.backward(batch, True, 0.0)["grad_norm"]


def test_a_gradient_that_is_not_finite_stops_training_with_the_weights_from_before():
    model = build_model()
    batch, learner = play(model), learner_of(model)
    before = learner.weights.parameters.clone()
    batch.reward[0, 0] = math.inf
    with pytest.raises(TrainingError, match="update 1"):
        train_round(learner, batch)
    assert torch.equal(learner.weights.parameters, before)
    assert all(tensor.isfinite().all() for tensor in model.state_dict().values())


def test_each_epoch_has_every_sequence_once():
    model = build_model()
    sequences = replace(play(model, agents=12), version=torch.arange(12).expand(6, 12))
    batches = [batch for batch, _ in learner_of(model, minibatches=3, epochs=2).minibatches(sequences)]
    epochs = torch.cat([batch.version[0] for batch in batches]).reshape(2, 12)
    assert epochs.sort().values.tolist() == [list(range(12))] * 2


def test_a_shuffled_sequence_keeps_its_own_memory_and_actions():
    model = build_model(lstm=[8], normalize_observations=False)
    learner = learner_of(model, minibatches=3)
    for batch, _ in learner.minibatches(play(model, agents=12, masked=True)):
        log_probs, _, _, _ = learner.objective.evaluate(batch)
        torch.testing.assert_close(log_probs[batch.valid], batch.log_prob[batch.valid])


def test_valid_rows_are_counted_once_however_many_epochs():
    model = build_model()
    learner, sequences = learner_of(model, minibatches=2, epochs=3), play(model, agents=8)
    train_round(learner, sequences)
    counts = {learner.steps, model.returns.count.item(), model.normalizers[0].moments.count.item()}
    assert (learner.updates, counts) == (6, {sequences.valid.sum().item()})


def test_lag_is_the_updates_since_the_weights_that_acted():
    model = build_model()
    figures = train_round(learner_of(model, epochs=3), play(model))
    assert [(update["policy_lag"], update["policy_lag_max"]) for update in figures] == [(0, 0), (1, 1), (2, 2)]


@pytest.mark.parametrize("kind", KINDS)
def test_every_parameter_gets_a_gradient(kind):
    settings, masked = KINDS[kind]
    model = build_model(**settings)
    learner_of(model).backward(play(model, masked=masked), True, 0.01)
    assert [name for name, gradient in gradients_of(model).items() if not gradient.any()] == []


@pytest.mark.parametrize("spare_rows", [True, False])
@pytest.mark.parametrize(("kind", "algorithm"), list(zip(KINDS, [*ALGORITHMS, "appo", "impala"], strict=True)))
def test_learning_stays_on_the_models_device_and_reads_nothing_back(kind, algorithm, spare_rows):
    """A meta tensor has no values, and refuses to be mixed with a CPU's."""
    settings, masked = KINDS[kind]
    model = build_model(**settings)
    sequences = play(model, steps=3, masked=masked, spare_rows=spare_rows)
    learner = learner_of(model.to("meta"), spare_rows, rollout=3, batch_size=6, minibatches=2, **ALGORITHMS[algorithm])
    figures = learner.backward(*next(learner.minibatches(sequences)), 0.01)
    assert {tensor.device.type for tensor in (*figures.values(), *learner.optimizer_state().values())} == {"meta"}


@pytest.mark.gpu
@pytest.mark.parametrize("spare_rows", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_gradients_on_a_gpu_are_those_on_a_cpu(kind, spare_rows):
    def gradients_on(device):
        settings, masked = KINDS[kind]
        model = build_model(**settings)
        sequences = play(model, masked=masked, spare_rows=spare_rows)
        learner = learner_of(model.to(device), spare_rows, **ALGORITHMS["impala"])
        learner.backward(*next(learner.minibatches(sequences)), 0.01)
        return gradients_of(model)

    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        torch.testing.assert_close(gradients_on("cuda"), gradients_on("cpu"), rtol=1e-2, atol=1e-3)
