import pytest
import torch
from torch.nn.modules.module import register_module_forward_hook

from pipeline.accel.graphed import RECORDERS, Graphed
from pipeline.algorithms.on_policy import Learner
from pipeline.algorithms.schedules import Rates
from pipeline.config.schema import AlgoConfig
from tests.learning.settings import ALGORITHMS, DESCENT
from tests.models.builders import KINDS, Dense, build_model, play
from tests.support.paper_cuda import gpu  # noqa: F401

CASES = list(zip(KINDS, [*ALGORITHMS, "appo", "impala"], strict=True))


def learner_of(settings, recorder, device="cpu", spare_rows=True, **algo):
    algo = AlgoConfig(rollout=6, batch_size=24, minibatches=2, epochs=2, **algo)
    return Learner(build_model(**settings).to(device), algo, spare_rows, seed=0, recorder=recorder)


def train(learner, settings, masked=False, spare_rows=True, between=lambda learner: None):
    """Two rounds, with rates that change at every update."""
    figures = []
    for seed in (1, 2):
        torch.manual_seed(seed)
        sequences = play(build_model(seed=seed, **settings), agents=8, masked=masked, spare_rows=spare_rows)
        for batch, fresh in learner.minibatches(sequences):
            figures.append(learner.update(batch, fresh, Rates(0.01, 0.1 * learner.updates)))
        between(learner)
    return figures, learner.model.state_dict()


def with_and_without(recorder, device, kind, algorithm, **algo):
    (settings, masked), spare_rows = KINDS[kind], algorithm != "impala"
    algo = ALGORITHMS[algorithm] | algo
    learners = [learner_of(settings, each, device, spare_rows, **algo) for each in (recorder, None)]
    results = [train(learner, settings, masked, spare_rows) for learner in learners]
    assert {"fresh", "again"} <= learners[0].graphs.keys()
    assert all(part.recording for part in learners[0].graphs.values())
    return results


@pytest.mark.parametrize(("kind", "algorithm"), CASES)
def test_graphs_on_a_cpu_give_the_very_bits_of_eager_updates(kind, algorithm):
    torch.testing.assert_close(*with_and_without(RECORDERS["cpu"], "cpu", kind, algorithm), rtol=0, atol=0)


@pytest.mark.parametrize(("kind", "algorithm"), CASES)
def test_cuda_graphs_train_as_eager_launches_do(gpu, kind, algorithm):  # noqa: F811
    results = with_and_without(RECORDERS["cuda"], gpu, kind, algorithm, **DESCENT)
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-4)


def halve_gradient(parameter):
    parameter.grad.mul_(0.5)


CHANGES = {
    "a setting": lambda learner: setattr(learner._algo, "gamma", 0.5),
    "a frozen layer": lambda learner: learner.model.value_head.requires_grad_(False),
    "a module's hook": lambda learner: learner.model.value_head.register_forward_hook(lambda _, __, out: out * 2),
    "a gradient's hook": lambda learner: learner.model.value_head.weight.register_hook(torch.neg),
    "a hook after accumulation": lambda learner: learner.model.value_head.weight.register_post_accumulate_grad_hook(
        halve_gradient
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_what_a_callback_changes_after_the_capture_takes_effect(change):
    graphed, eager = (train(learner_of({}, each), {}, between=CHANGES[change]) for each in (RECORDERS["cpu"], None))
    torch.testing.assert_close(graphed, eager, rtol=0, atol=0)
    assert not torch.equal(graphed[1]["value_head.weight"], train(learner_of({}, None), {})[1]["value_head.weight"])


def test_a_hook_on_all_modules_sees_every_update():
    learner, calls = learner_of({}, RECORDERS["cpu"]), []
    with register_module_forward_hook(lambda module, *_: calls.append(module)):
        train(learner, {})
    assert calls.count(learner.model.value_head) == learner.updates


@pytest.mark.parametrize("settings", [{}, {"normalize_observations": False}])
def test_observing_has_a_graph_only_if_there_is_something_to_count(settings):
    assert ("observe" in learner_of(settings, RECORDERS["cpu"]).graphs) == (not settings)


def test_a_users_encoder_is_never_captured():
    assert not learner_of({"encoder": Dense}, RECORDERS["cpu"]).graphs


@pytest.mark.parametrize("flaw", ["bakes a value in", "reads a value"])
def test_a_function_that_no_graph_can_stand_for_is_called_as_it_is(flaw, caplog):
    total, batch = torch.zeros(()), play(build_model())

    def add(batch, number):
        value = number.numpy().item() if flaw == "bakes a value in" and torch.is_tensor(number) else float(number)
        return {"total": total.add_(value)}

    graphed = Graphed(add, [total], RECORDERS["cpu"]._replace(log_level=30))
    assert [graphed(batch, number)["total"].item() for number in (1.0, 2.0)] == [1.0, 3.0]
    assert not graphed.recording
    assert caplog.text.count("without a graph") == 1
