import pytest
import torch

from tests.models.builders import KINDS, PICTURE, build_model, play, random_masks, random_noise, random_observations


def request_for(model, rows, masked):
    spec = model.spec
    return (
        random_observations(spec.observation_space, rows),
        torch.randn(rows, model.state_size),
        random_masks(spec.action_space, rows) if masked else None,
        random_noise(spec.action_space, rows),
    )


def changed(request, change):
    observations, *rest = request
    return [change(leaf) for leaf in observations], *(None if part is None else change(part) for part in rest)


def assert_unrolls_as_it_acted(model, batch, spare_rows):
    mask = batch.mask if batch.mask.shape[-1] else None
    taken = batch.action, batch.reward
    policy, values, _ = model.unroll(batch.observations, batch.initial_state, mask, batch.first, spare_rows, taken)
    log_probs = policy.log_prob(batch.action.flatten(0, 1)).view_as(values)
    torch.testing.assert_close(log_probs[batch.valid], batch.log_prob[batch.valid])
    torch.testing.assert_close(values[batch.valid], batch.value[batch.valid])


@pytest.mark.parametrize("spare_rows", [True, False])
@pytest.mark.parametrize("kind", KINDS)
def test_unrolling_gives_what_acting_gave(kind, spare_rows):
    settings, masked = KINDS[kind]
    model = build_model(**settings)
    assert_unrolls_as_it_acted(model, play(model, masked=masked, spare_rows=spare_rows), spare_rows)


def test_a_batch_of_more_images_than_are_encoded_at_once_keeps_its_order():
    model = build_model(PICTURE, lstm=[8], shared_encoder=False)
    assert_unrolls_as_it_acted(model, play(model, steps=10, agents=30), spare_rows=True)


def test_a_separate_value_gets_the_same_gradients_fused_as_stepwise():
    def gradients(spare_rows):
        model = build_model(lstm=[8, 4], shared_encoder=False)
        batch = play(model, steps=12)
        policy, values, _ = model.unroll(batch.observations, batch.initial_state, None, batch.first, spare_rows)
        loss = (policy.entropy().view_as(values) + values)[batch.valid].sum()
        return torch.autograd.grad(loss, list(model.parameters()))

    torch.testing.assert_close(gradients(True), gradients(False), rtol=1e-4, atol=1e-5)


def test_a_separate_value_sends_no_gradient_into_the_policys_tower():
    model = build_model(lstm=[8], shared_encoder=False)
    model(*request_for(model, 2, masked=False)).value.sum().backward()
    reached = [{parameter.grad is not None for parameter in tower.parameters()} for tower in model.towers]
    assert reached == [{False}, {True}]


@pytest.mark.parametrize("kind", KINDS)
def test_no_row_of_a_batch_affects_another(kind):
    settings, masked = KINDS[kind]
    model = build_model(**settings)
    request = request_for(model, 5, masked)
    alone = model(*changed(request, lambda tensor: tensor[3:4]))
    torch.testing.assert_close(list(alone), [output[3:4] for output in model(*request)])


def test_values_are_in_the_rewards_units():
    model = build_model()
    request = request_for(model, 2, masked=False)
    before = model(*request).value
    model.returns.update(torch.tensor([90.0, 110.0]), torch.tensor([True, True]))
    torch.testing.assert_close(model(*request).value, 100 + 10 * before)


@pytest.mark.parametrize("kind", KINDS)
def test_acting_stays_on_the_models_device_and_reads_nothing_back(kind):
    settings, masked = KINDS[kind]
    model = build_model(**settings)
    *request, noise = changed(request_for(model, 3, masked), lambda tensor: tensor.to("meta"))
    model.to("meta")
    assert {output.device.type for output in (*model(*request, noise), *model(*request))} == {"meta"}


def test_with_bf16_encoders_the_outputs_are_float32_and_close():
    settings, masked = KINDS["mixed spaces"]
    model = build_model(**settings)
    request = request_for(model, 3, masked)
    exact = model(*request)
    model.bf16 = True
    rounded = model(*request)
    torch.testing.assert_close((rounded.value, rounded.state), (exact.value, exact.state), rtol=0, atol=0.05)
