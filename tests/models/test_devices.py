import os
from contextlib import nullcontext
from pathlib import Path

import pytest
import torch

from pipeline import ConfigError
from pipeline.accel.devices import computing_on, place, resolve_device, tuned_torch
from tests.learning.harness import FROZEN, PROCESSES, Recorder, train
from tests.models.builders import PICTURE, build_model
from tests.support.probes import Constant

without_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")


def test_auto_takes_a_gpu_only_where_there_is_one():
    assert resolve_device("auto").type == ("cuda" if torch.cuda.is_available() else "cpu")


@without_gpu
@pytest.mark.parametrize("device", ["cuda", "cuda:1"])
@pytest.mark.parametrize("key", ["device", "topology.predictor_device"])
def test_cuda_without_a_gpu_is_refused_before_anything_is_written(key, device):
    with pytest.raises(ConfigError, match=f"^{key}={device}.* {key}=cpu"):
        train(Constant, {key: device})
    assert not Path("run").exists()


@pytest.mark.gpu
def test_a_gpu_that_the_job_does_not_have_is_refused():
    with pytest.raises(ConfigError, match="GPU"):
        resolve_device(f"cuda:{torch.cuda.device_count()}")


@pytest.mark.gpu
@pytest.mark.parametrize(("learner", "predictor"), [("cuda", "cpu"), ("cpu", "cuda"), ("cuda:0", "cuda:1")])
def test_a_predictor_on_another_device_acts_with_the_learners_weights(learner, predictor):
    if predictor == "cuda:1" and torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    settings, run = PROCESSES | {"device": learner, "topology.predictor_device": predictor}, Recorder()
    result = train(Constant, FROZEN | settings, [run])
    assert f"predicting on {predictor}" in (result.run_dir / "train.log").read_text()
    for batch in run.batches:
        _, values, _ = run.model.unroll(batch.observations, batch.initial_state, None, batch.first, True)
        torch.testing.assert_close(values[batch.valid], batch.value[batch.valid], rtol=0, atol=1e-4)


def test_a_cpu_never_computes_in_bf16():
    assert not place(build_model(PICTURE), torch.device("cpu"), bf16=True).bf16


def test_tuning_is_undone_on_leaving():
    threads = torch.get_num_threads()
    with tuned_torch(threads + 1):
        assert torch.get_num_threads() == threads + 1
    assert torch.get_num_threads() == threads
    assert torch.tensor(1e-30) * 1e-10 > 0


@pytest.fixture
def card(monkeypatch):
    """Stand in for the opening of a GPU. Returns a list, from which that raises any error."""
    errors = []

    def open_context(device):
        if errors:
            raise errors[0]

    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    monkeypatch.setattr(torch.cuda, "mem_get_info", open_context)
    return errors


def test_a_gpu_that_admits_one_process_is_named_with_its_cures(card):
    card.append(RuntimeError("CUDA error: CUDA-capable device(s) is/are busy or unavailable"))
    cures = r"cuda:1 .*exclusive-process.*topology\.predictor_device=cpu.*MPS"
    with pytest.raises(ConfigError, match=cures), computing_on(torch.device("cuda", 1)):
        pass


def test_another_error_of_a_gpu_is_left_as_it_is(card):
    card.append(RuntimeError("CUDA error: out of memory"))
    with pytest.raises(RuntimeError, match="out of memory"), computing_on(torch.device("cuda", 1)):
        pass


@pytest.mark.parametrize(("before", "after"), [({}, ":4096:8"), ({"CUBLAS_WORKSPACE_CONFIG": ":16:8"}, ":16:8")])
def test_any_run_on_a_gpu_leaves_cublas_fit_for_a_later_deterministic_one(card, before, after):
    os.environ.update(before)
    with computing_on(torch.device("cuda", 0)):
        assert os.environ["CUBLAS_WORKSPACE_CONFIG"] == after
