"""`model=gru`, and the user's `model.memory`."""

from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import pipeline
from pipeline import ConfigError
from pipeline.algorithms.objective import Objective
from pipeline.models.cores.gru import GRUStack
from tests.learning.harness import FROZEN, PROCESSES, Recorder, one_thread, train  # noqa: F401
from tests.memory.cores import Unrolling, UsesSpareRows
from tests.memory.uses import resume_evaluate_play_and_export
from tests.support.probes import Constant, Counter, Cue, laid_out

GRU = {"model": "gru", "model.memory.widths": "[16]"}


def users(name):
    return {"model.memory": f"{{_target_: tests.memory.cores.{name}}}"}


@given(st.sampled_from([[4], [4, 6], [5, 2, 3]]), st.integers(1, 9), st.integers(1, 4), st.integers(0, 1000))
def test_the_grus_unroll_gives_the_outputs_and_gradients_of_torchs_cells_in_a_loop(widths, steps, agents, seed):
    torch.manual_seed(seed)
    stack = GRUStack(3, widths)
    for parameter in stack.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    x = torch.randn(steps, agents, 3, requires_grad=True)
    state, first = torch.randn(agents, sum(widths)), torch.rand(steps, agents) < 0.3
    direction = torch.randn(steps, agents, widths[-1])

    hidden, expected = list(state.split(widths, 1)), []
    for inputs, reset in zip(x, first, strict=True):
        for layer, cell in enumerate(stack.cells):
            inputs = hidden[layer] = cell(inputs, torch.where(reset[:, None], 0, hidden[layer]))
        expected.append(inputs)

    def results(outputs):
        return outputs, torch.autograd.grad((outputs * direction).sum(), [x, *stack.parameters()])

    ours = results(stack.unroll(x, state, first))
    torch.testing.assert_close(ours, results(torch.stack(expected)), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("settings", [GRU, users("Leaky") | PROCESSES], ids=["gru", "user's"])
def test_it_remembers_a_cue(settings):
    goal = {"algo.lr": 0.01, "algo.batch_size": 128, "total_steps": 80_000, "target_return": 0.95}
    assert train(Cue, settings | goal).status == "stopped"


@pytest.mark.parametrize("layout", ["single", "SAME_STEP"])
@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize(
    "settings",
    [GRU, users("Leaky"), users("Unrolling"), users("UsesSpareRows")],
    ids=["gru", "loop", "unroll", "spare rows"],
)
def test_the_learner_sees_what_the_predictor_saw(settings, shared, layout):
    run = Recorder()
    train(laid_out(layout, Counter), settings | FROZEN | {"model.shared_encoder": shared, "total_steps": 200}, [run])
    assert run.batches[-1].initial_state.any()
    for batch in run.batches:
        log_probs, _, values, _ = Objective(run.model).evaluate(batch)
        torch.testing.assert_close(log_probs[batch.valid], batch.log_prob[batch.valid])
        torch.testing.assert_close(values[batch.valid], batch.value[batch.valid])


@pytest.mark.parametrize("kind", [Unrolling, UsesSpareRows])
def test_a_users_unroll_is_what_the_learner_runs(kind):
    run, before = Recorder(), kind.calls
    train(Counter, users(kind.__name__), [run])
    assert kind.calls - before >= len(run.batches)


def test_recording_a_core_that_changes_its_state_in_place_changes_no_result():
    settings = users("CountsInPlace") | {"deterministic": True, "total_steps": 200}
    graphed, plain = (
        train(Cue, settings | {"topology.accelerate": each}, run_dir=f"run{each}") for each in (True, False)
    )
    assert [graphed.graphs["predictor"], plain.graphs["predictor"]] == ["used", "unused"]
    assert graphed.weights_sha256 == plain.weights_sha256


def test_a_users_core_replaces_the_lstm():
    result = train(Constant, users("Leaky") | {"model": "lstm", "model.lstm": "[64]", "total_steps": 1})
    assert pipeline.load_policy(result.run_dir).act([1]).state.shape == (8,)


def test_a_core_in_the_users_own_file_resumes_exactly_evaluates_plays_and_exports(capsys, monkeypatch):
    Path("my_core.py").write_text(Path(__file__).with_name("cores.py").read_text())
    settings = {"model.memory": "{_target_: my_core.Leaky, width: 5}"}
    inputs = resume_evaluate_play_and_export(settings, capsys, monkeypatch)
    assert [(port["name"], port["shape"]) for port in inputs] == [("observation", (4,)), ("state", (5,))]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("NeverResets", r"unroll\(\) disagrees with forward\(\)"),
        ("MissesTheFirstReset", r"unroll\(\) disagrees with forward\(\)"),
        ("StartsFromZero", r"unroll\(\) disagrees with forward\(\)"),
        ("WastesOtherRows", r"unroll_with_spare_rows\(\) disagrees with forward\(\)"),
        ("SpoilsSpareRows", "Give spare rows finite outputs"),
        ("UnrollsToAPair", "unroll's result is a tuple"),
        ("GrowsItsState", r"next state is .*\[3, 16\]. With state_size=8"),
        ("WrongOutput", r"output is .*\[3, 8\]. With output_size=40"),
        ("OnlyAnOutput", "must return two tensors"),
        ("MisstatesItsWidth", r"fails on .* state_size=4.*RuntimeError.*cores.py:\d+"),
        ("Squeezes", r"output is .*\[40\].* a batch of 1"),
        ("MixesRows", "another output in a batch than alone"),
        ("HidesBehindZeros", r"unroll\(\) disagrees with forward\(\)"),
        ("Sizeless", "output_size=None. Set self.output_size"),
    ],
)
def test_a_core_that_breaks_the_contract_is_refused_by_name(name, message):
    with pytest.raises(ConfigError, match=rf"model.memory \({name}\).*{message}"):
        train(Constant, users(name))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "gru", "model.memory.widths": "[]"}, r"model.memory.widths=\[\] is not allowed"),
        ({"model": "gru", "model.memory.widths": 64}, "model.memory.widths=64 is not allowed"),
        ({"model": "gru", "model.memory.widths": "[0]"}, "model.memory.widths"),
        ({"model.memory": "{widths: [8]}"}, "select model=gru"),
        (users("Leaky") | {"model.core": "nav"}, "model.core=nav .* cannot go with model.memory"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, message):
    with pytest.raises(ConfigError, match=message):
        train(Constant, settings)


def test_the_overrides_that_init_from_offers_for_a_core_work():
    train(Constant, GRU | {"total_steps": 1}, run_dir="parent")
    with pytest.raises(ConfigError, match=r"Add: model\.memory=") as refusal:
        train(Constant, {"init_from": "parent"})
    cure = dict(override.split("=") for override in str(refusal.value).partition("Add: ")[2].split())
    assert train(Constant, {"init_from": "parent", "total_steps": 1} | cure).status == "finished"
