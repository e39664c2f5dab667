import gc

import numpy as np
import pytest
import torch

from pipeline.accel.cuda import capture
from pipeline.accel.cuda_pass import CudaPass, padded_sizes
from pipeline.accel.devices import place
from pipeline.accel.flat import FlatWeights
from pipeline.models.forward_pass import ForwardPass
from tests.learning.harness import FROZEN, PROCESSES, Recorder, one_thread, train  # noqa: F401
from tests.models.builders import KINDS, Dense, ReadsBack, Recurrent, build_model, dtypes_of_the_encoder
from tests.support.paper_cuda import gpu, races  # noqa: F401
from tests.support.probes import Counter
from tests.support.rings import CAPACITY, answers, layout_of

SMALLEST = 3


def cuda_pass_of(model, device, masked=False, bf16=False):
    place(model, device, bf16).eval()
    model.bf16 = bf16  # which `place` turns off on a CPU
    weights = FlatWeights(model)
    return CudaPass(model, layout_of(model, masked), CAPACITY, SMALLEST, device), weights


def assert_answers_as_on_a_cpu(forward, model, masked, slots=None, tolerance=1e-3):
    eager = ForwardPass(model, layout_of(model, masked), CAPACITY)
    for size in (CAPACITY, 1, SMALLEST, SMALLEST + 1, 13):
        actual, expected = answers(forward, model, masked, size), answers(eager, model, masked, size)
        for name in slots or expected:
            np.testing.assert_allclose(actual[name], expected[name], atol=tolerance, err_msg=f"{name} of {size}")


@pytest.mark.parametrize(("smallest", "capacity", "sizes"), [(3, 20, [3, 6, 12, 20]), (4, 8, [4, 8]), (5, 5, [5])])
def test_padded_sizes_double_from_one_group_to_a_full_batch(smallest, capacity, sizes):
    assert padded_sizes(smallest, capacity) == sizes


@pytest.mark.parametrize("kind", KINDS)
def test_the_eager_pass_is_not_affected_by_the_requests_before(kind):
    settings, masked = KINDS[kind]
    model = build_model(**settings)
    used = ForwardPass(model, layout_of(model, masked), CAPACITY)
    answers(used, model, masked, CAPACITY - 1)
    assert_answers_as_on_a_cpu(used, model, masked, tolerance=1e-6)


@pytest.mark.parametrize("kind", KINDS)
def test_graphs_answer_as_the_eager_pass_on_a_cpu(kind, gpu):  # noqa: F811
    settings, masked = KINDS[kind]
    forward, _ = cuda_pass_of(build_model(**settings), gpu, masked)
    assert list(forward.graphs) == padded_sizes(SMALLEST, CAPACITY)
    assert_answers_as_on_a_cpu(forward, build_model(**settings), masked)


@pytest.mark.parametrize("bf16", [False, True])
def test_graphs_follow_new_weights_and_normalisers(bf16, gpu):  # noqa: F811
    settings, masked = KINDS["mixed spaces"]
    model = build_model(**settings)
    computed_in = dtypes_of_the_encoder(model)
    forward, weights = cuda_pass_of(model, gpu, masked, bf16)
    newer = build_model(seed=1, **settings)
    newer.returns.update(torch.tensor([9.0, 11.0]), torch.tensor([True, True]))
    weights.load_arrays(FlatWeights(newer).to_arrays())
    assert forward.graphs
    assert_answers_as_on_a_cpu(forward, newer, masked, ["value", "state"], 0.1 if bf16 else 1e-3)
    assert computed_in == {torch.bfloat16 if bf16 else torch.float32}


def test_graphs_that_baked_a_value_in_are_dropped(gpu, caplog):  # noqa: F811
    class CountsCalls(Dense):
        calls = 0

        def forward(self, observations):
            self.calls += 1
            return super().forward(observations) * self.calls

    forward, _ = cuda_pass_of(build_model(encoder=CountsCalls), gpu)
    assert not forward.graphs
    assert "without graphs" in caplog.text


def move_parameters(module):
    for parameter in module.parameters():
        parameter.data = parameter.data.clone()


class MovesItsParametersOnce(Dense):
    moves = False

    def forward(self, observations):
        if self.moves:
            self.moves = False
            move_parameters(self)
        return super().forward(observations)


def assert_follows_new_weights(forward, weights, encoder):
    newer = build_model(seed=1, encoder=encoder)
    weights.load_arrays(FlatWeights(newer).to_arrays())
    assert_answers_as_on_a_cpu(forward, newer, False, ["value"])


def test_an_rnn_that_flattens_its_parameters_follows_new_weights(gpu, monkeypatch, caplog):  # noqa: F811
    if gpu.type == "cpu":  # where torch's own does nothing
        monkeypatch.setattr(torch.nn.RNNBase, "flatten_parameters", move_parameters)
    forward, weights = cuda_pass_of(build_model(encoder=Recurrent), gpu)
    assert_follows_new_weights(forward, weights, Recurrent)
    assert forward.graphs, caplog.text


def test_graphs_are_dropped_if_the_model_has_moved_its_weights(gpu, caplog):  # noqa: F811
    model = build_model(encoder=MovesItsParametersOnce)
    (encoder,) = (module for module in model.modules() if isinstance(module, MovesItsParametersOnce))
    encoder.moves = True
    assert_follows_new_weights(*cuda_pass_of(model, gpu), MovesItsParametersOnce)
    assert "moves or replaces" in caplog.text


def test_no_capture_begins_for_a_model_that_reads_back(races, caplog):  # noqa: F811
    forward, _ = cuda_pass_of(build_model(encoder=ReadsBack), torch.device("cpu"))
    assert not forward.graphs
    assert races.cuda.captures == 0
    assert "synchronizing" in caplog.text
    assert not races.refuses_waits


def test_no_garbage_is_collected_during_a_capture(gpu):  # noqa: F811
    total = torch.zeros(1, device=gpu)

    def work():
        total.add_(1)
        return gc.isenabled()

    _, was_collecting = capture(work)
    assert not was_collecting
    assert gc.isenabled()


@pytest.mark.gpu
def test_an_encoder_that_cannot_be_captured_runs_eagerly_with_a_warning():
    """In a predictor process, since a failed capture may leave CUDA unfit for the tests that follow."""
    run, settings = Recorder(), {"device": "cuda", "model.encoder": "{_target_: tests.models.builders.ReadsBack}"}
    result = train(Counter, FROZEN | PROCESSES | settings, [run])
    assert (result.run_dir / "train.log").read_text().count("without graphs") == 1
    assert result.graphs == {"learner": "unused", "predictor": "failed"}
    for batch in run.batches:
        _, values, _ = run.model.unroll(batch.observations, batch.initial_state, None, batch.first, True)
        torch.testing.assert_close(values[batch.valid], batch.value[batch.valid], rtol=0, atol=1e-4)
