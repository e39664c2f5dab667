import pytest
import torch
from torch.nn.modules.module import register_module_forward_hook

from pipeline.accel import cpu_graph, update_graphs
from pipeline.accel.exchanges import between_graphs
from pipeline.accel.recording import RECORDERS, Fallback, TooLarge
from pipeline.accel.update_graphs import GraphedFunction
from pipeline.models import kernels
from tests.learning.algorithms import ALGORITHMS, CASES, DESCENT, runtime_of, train_round, updates_on
from tests.models.builders import KINDS, Attending, Dense, build_model, dtypes_of_the_encoder, play
from tests.support.paper_cuda import gpu  # noqa: F401


def learner_of(settings, recorder, device="cpu", **algo):
    learner = runtime_of(build_model(**settings).to(device), minibatches=2, epochs=2, **algo)
    if recorder:
        learner.algorithm.use_graphs(recorder)
    return learner


def train(learner, settings, masked=False, spare_rows=True, between=lambda algorithm: None, rounds=2):
    """Train with rates that change at every update."""
    figures = []
    for seed in range(1, rounds + 1):
        torch.manual_seed(seed)
        sequences = play(build_model(seed=seed, **settings), agents=8, masked=masked, spare_rows=spare_rows)
        for update in updates_on(learner, sequences):
            figures.append(update.metrics)
            learner.algorithm.hyperparameters.entropy_coef = 0.1 * learner.progress.updates
        between(learner.algorithm)
    return figures, learner.algorithm.model.state_dict()


def with_and_without(recorder, device, kind, algorithm, **algo):
    (settings, masked), spare_rows = KINDS[kind], algorithm != "impala"
    algo = ALGORITHMS[algorithm] | algo
    learners = [learner_of(settings, each, device, **algo) for each in (recorder, None)]
    results = [train(learner, settings, masked, spare_rows) for learner in learners]
    graphed = learners[0].algorithm.graphs.graphed
    assert {"first epoch", "later epoch"} <= graphed.keys()
    assert all(function.recording for function in graphed.values())
    assert [learner.algorithm.graph_fallback.status for learner in learners] == ["used", "unused"]
    return results


@pytest.mark.parametrize(("kind", "algorithm"), CASES)
def test_graphs_on_a_cpu_give_the_very_bits_of_eager_updates(kind, algorithm):
    torch.testing.assert_close(*with_and_without(RECORDERS["cpu"], "cpu", kind, algorithm), rtol=0, atol=0)


@pytest.mark.parametrize(("kind", "algorithm"), CASES)
def test_cuda_graphs_train_as_eager_launches_do(gpu, kind, algorithm):  # noqa: F811
    results = with_and_without(RECORDERS["cuda"], gpu, kind, algorithm, **DESCENT)
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-4)


def test_cuda_graphs_train_in_bf16_as_eager_launches_do(gpu):  # noqa: F811
    settings, _ = KINDS["convolutions"]
    learners = [learner_of(settings, each, gpu, **DESCENT) for each in (RECORDERS["cuda"], None)]
    computed_in = dtypes_of_the_encoder(learners[0].algorithm.model)
    for learner in learners:
        learner.algorithm.model.bf16 = True
    graphed, eager = (train(learner, settings, rounds=1) for learner in learners)
    assert computed_in == {torch.bfloat16}
    assert all(function.recording for function in learners[0].algorithm.graphs.graphed.values())
    torch.testing.assert_close(graphed, eager, rtol=2e-2, atol=1e-3)


def halve_gradient(parameter):
    parameter.grad.mul_(0.5)


CHANGES = {
    "a setting": lambda learner: setattr(learner.hyperparameters, "gamma", 0.5),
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


def count_plain_passes(learner):
    """Return a list that gains an entry whenever the model's Python code runs for an update."""
    passes, unroll = [], learner.algorithm.model.unroll
    learner.algorithm.model.unroll = lambda *arguments: (passes.append(1), unroll(*arguments))[1]
    return passes


def test_a_new_learning_rate_costs_no_graph():
    learner = learner_of({}, RECORDERS["cpu"])
    batch = play(learner.algorithm.model, agents=8)
    train_round(learner, batch)
    passes = count_plain_passes(learner)
    learner.algorithm.hyperparameters.lr = 0.005
    assert [metrics["lr"] for metrics in train_round(learner, batch)] == [0.005] * 4
    assert not passes


@pytest.mark.parametrize("change", ["a setting", "a frozen layer"])
def test_a_change_that_lasts_is_recorded_again(change, monkeypatch):
    monkeypatch.setattr(update_graphs, "_STEADY_CALLS", 3)
    graphed, eager = (learner_of({}, each) for each in (RECORDERS["cpu"], None))
    results = [train(learner, {}, between=CHANGES[change], rounds=4) for learner in (graphed, eager)]
    torch.testing.assert_close(*results, rtol=0, atol=0)
    passes = count_plain_passes(graphed)
    train(graphed, {})
    assert not passes


@pytest.mark.parametrize("method", ["__torch_dispatch__", "replay"])
def test_a_torch_on_which_the_recorder_breaks_costs_only_the_graphs(method, monkeypatch, caplog):
    def changed(*arguments, **keywords):
        raise TypeError("the signature has changed")

    monkeypatch.setattr(cpu_graph.CpuGraph, method, changed)
    graphed, eager = (train(learner_of({}, each), {}) for each in (RECORDERS["cpu"], None))
    torch.testing.assert_close(graphed, eager, rtol=0, atol=0)
    assert caplog.text.count("The learner runs without graphs, which is slower: TypeError") == 1


def test_a_pause_is_logged_once_and_is_the_status_while_it_lasts(caplog):
    caplog.set_level("INFO")
    learner = learner_of({}, RECORDERS["cpu"])
    batch = play(learner.algorithm.model, agents=8)
    with learner.algorithm.model.value_head.register_forward_hook(lambda *_: None):
        train_round(learner, batch)
    assert learner.algorithm.graph_fallback.status == "paused"
    train_round(learner, batch)
    assert learner.algorithm.graph_fallback.status == "used"
    assert caplog.text.count("The learner has paused its graphs") == 1


def test_a_hook_on_all_modules_sees_every_update():
    learner, calls = learner_of({}, RECORDERS["cpu"]), []
    with register_module_forward_hook(lambda module, *_: calls.append(module)):
        train(learner, {})
    assert calls.count(learner.algorithm.model.value_head) == learner.progress.updates


@pytest.mark.parametrize("settings", [{}, {"normalize_observations": False}])
def test_observing_has_a_graph_only_if_there_is_something_to_count(settings):
    train(learner := learner_of(settings, RECORDERS["cpu"]), settings)
    assert ("observe" in learner.algorithm.graphs.graphed) == (not settings)


class RecordableEncoder(Attending):
    recordable = True


class InheritingEncoder(RecordableEncoder):
    pass


class RecordableCore(torch.nn.Module):
    recordable = True
    output_size = state_size = 8

    def __init__(self, input_size):
        super().__init__()
        self.write = torch.nn.Linear(input_size, 8)

    def forward(self, x, state):
        state = (state + self.write(x)).tanh()
        return state, state


class RewardHead(torch.nn.Module):
    def __init__(self, sizes):
        super().__init__()
        self.layer = torch.nn.Linear(sizes.core, 1)

    def loss(self, features, rows):
        return (self.layer(features.core)[..., 0] - rows.reward).square()


class RecordableHead(RewardHead):
    recordable = True


def users_modules(encoder=RecordableEncoder, head=RecordableHead):
    return {
        "encoder": encoder,
        "memory": {"_target_": f"{__name__}.RecordableCore"},
        "auxiliary": {"reward": {"_target_": f"{__name__}.{head.__name__}"}},
    }


@pytest.mark.parametrize("odd_one", [{"encoder": Dense}, {"encoder": InheritingEncoder}, {"head": RewardHead}])
def test_a_users_module_is_never_captured_unless_its_own_class_says_so(odd_one):
    assert not learner_of(users_modules(**odd_one), RECORDERS["cpu"]).algorithm.graphs


@pytest.mark.parametrize("device", RECORDERS)
def test_users_modules_that_say_so_train_from_graphs_as_without_them(device, gpu):  # noqa: F811
    place = gpu if device == "cuda" else "cpu"
    learners = [learner_of(users_modules(), each, place, **DESCENT) for each in (RECORDERS[device], None)]
    graphed, eager = (train(learner, users_modules()) for learner in learners)
    assert learners[0].algorithm.graph_fallback.status == "used"
    torch.testing.assert_close(graphed, eager, rtol=1e-3, atol=1e-4)


def test_a_heads_weight_that_a_callback_changes_takes_effect():
    def raise_the_weight(algorithm):
        algorithm.model.spec.config.auxiliary["reward"]["weight"] = 50

    graphed, eager = (
        train(learner_of(users_modules(), each), users_modules(), between=raise_the_weight)
        for each in (RECORDERS["cpu"], None)
    )
    torch.testing.assert_close(graphed, eager, rtol=0, atol=0)


@pytest.mark.parametrize("core", ["mlp", "gru", "ssm"])
def test_graphs_give_the_very_bits_with_the_kernels_for_large_tensors_too(core, monkeypatch):
    monkeypatch.setattr(kernels, "_MKL_IS_SLOW", True)
    monkeypatch.setattr(kernels, "_LEAST_WORK", 1)
    monkeypatch.setattr(kernels, "_LEAST_SIDE", 2)
    monkeypatch.setattr(kernels, "_LEAST_TANH", 1)
    torch.testing.assert_close(*with_and_without(RECORDERS["cpu"], "cpu", core, "appo"), rtol=0, atol=0)


@pytest.mark.parametrize("flaw", ["bakes a value in", "reads a value"])
def test_a_function_that_no_graph_can_stand_for_is_called_as_it_is(flaw, caplog):
    total, batch = torch.zeros(()), play(build_model())

    def add(batch, number):
        value = number.numpy().item() if flaw == "bakes a value in" and torch.is_tensor(number) else float(number)
        return {"total": total.add_(value)}

    graphed = GraphedFunction(add, [total], RECORDERS["cpu"], Fallback("learner"))
    assert [graphed(batch, number)["total"].item() for number in (1.0, 2.0)] == [1.0, 3.0]
    assert not graphed.recording
    assert caplog.text.count("without graphs") == 1


def test_a_new_tensor_that_is_changed_in_place_is_new_in_each_replay():
    def measure(batch):
        return {"total": torch.tensor(1.0).add_(batch.reward.sum())}

    batch = play(build_model())
    graphed = GraphedFunction(measure, [], RECORDERS["cpu"], Fallback("learner"))
    assert [graphed(batch)["total"].item() for _ in range(3)] == [measure(batch)["total"].item()] * 3
    assert graphed.recording


def test_the_parts_of_a_graph_share_its_limit():
    def work():
        for _ in range(3):
            between_graphs(torch.Tensor.zero_)(torch.ones(100) * 2)

    RECORDERS["cpu"].capture(work, 2400)
    with pytest.raises(TooLarge):
        RECORDERS["cpu"].capture(work, 2000)


@pytest.mark.parametrize("device", RECORDERS)
def test_a_graph_that_is_wrong_only_in_a_metric_is_dropped(device, caplog):
    def measure(batch):
        return {"grad_norm": torch.full((), abs(batch.reward.numpy()).mean().item())}

    batch = play(build_model())
    recorder = RECORDERS["cpu"]._replace(tolerance=RECORDERS[device].tolerance)
    graphed = GraphedFunction(measure, [], recorder, Fallback("learner"))
    assert graphed(batch) == measure(batch)
    assert "a replay gave another grad_norm" in caplog.text


def move_to_another_device_and_back(algorithm):
    """Do what `model.cpu()` and then `model.cuda()` do, which replace every buffer."""
    algorithm.model._apply(torch.clone)


@pytest.mark.parametrize("steady_calls", [3, 64], ids=["recorded again", "paused"])
def test_a_model_that_a_callback_has_moved_trains_as_without_graphs(steady_calls, monkeypatch):
    monkeypatch.setattr(update_graphs, "_STEADY_CALLS", steady_calls)
    graphed, eager = (
        train(learner_of({}, each), {}, between=move_to_another_device_and_back) for each in (RECORDERS["cpu"], None)
    )
    torch.testing.assert_close(graphed, eager, rtol=0, atol=0)
