"""Real runs in which something is slow, empty or not finite."""

import json
import math
import time
from functools import partial
from pathlib import Path

import pytest

import pipeline
from pipeline import EnvError, TrainingError
from pipeline.callbacks import BaseCallback
from tests.learning.harness import PROCESSES, Recorder, train
from tests.support.probes import LAYOUTS, Constant, Poisoned, laid_out
from tests.support.running import metrics_of


def is_finite(model):
    return all(tensor.isfinite().all() for tensor in model.state_dict().values())


def cpu_seconds_by_child():
    seconds = {}
    for children in Path("/proc/self/task").glob("*/children"):
        for pid in children.read_text().split():
            user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
            seconds[pid] = (int(user) + int(system)) / 100
    return seconds


class SlowLearner(Recorder):
    def _on_training_start(self):
        self.cpu_seconds = [cpu_seconds_by_child()]

    def _on_step(self):
        time.sleep(0.2)
        self.cpu_seconds.append(cpu_seconds_by_child())
        return super()._on_step() and self.n_calls < 12


class TestASlowLearner:
    @pytest.fixture(scope="class")
    @staticmethod
    def run(tmp_path_factory):
        run, settings = SlowLearner(), PROCESSES | {"topology.actors": 1, "total_steps": 10_000}
        run.result = train(Constant, settings, [run], tmp_path_factory.mktemp("run"))
        return run

    def test_leaves_the_workers_asleep(self, run):
        """They wait for two seconds, and one that spun would use them all."""
        before, after = run.cpu_seconds[2], run.cpu_seconds[-1]
        assert len(after) >= 2
        assert max(after[pid] - before[pid] for pid in after) < 0.5

    def test_keeps_the_lag_within_what_the_rings_hold(self, run):
        """Two rounds, one update more for the row that a rollout inherits, and one for a group that was late."""
        assert 1 <= max(losses["policy_lag_max"] for losses in run.losses) <= 4

    def test_logs_its_lag(self, run):
        logged = [row["policy_lag_max"] for row in metrics_of(run.result.run_dir) if "policy_lag" in row]
        assert max(logged) == max(losses["policy_lag_max"] for losses in run.losses)


@pytest.mark.parametrize("algo", ["appo", "impala", "a3c"])
def test_minibatches_with_one_valid_step_or_none_keep_losses_and_weights_finite(algo):
    run = Recorder()
    settings = {"algo": algo, "algo.rollout": 1, "algo.batch_size": 1, "algo.minibatches": 2, "model.lstm": "[4]"}
    train(partial(Constant, length=1), settings | {"total_steps": 30}, [run])
    assert {int(batch.valid.sum()) for batch in run.batches} == {0, 1}
    assert all(math.isfinite(value) for losses in run.losses for value in losses.values())
    assert is_finite(run.model)


@pytest.mark.parametrize("field", ["reward", "observation"])
@pytest.mark.parametrize(
    ("layout", "value"), list(zip(LAYOUTS, [math.nan, math.inf, -math.inf, math.nan], strict=True))
)
def test_a_value_that_is_not_finite_is_named_by_environment_step_and_field(layout, field, value):
    with pytest.raises(EnvError, match=rf"Environment 2 .*step 7 of episode 3: {field}\S* is {value}"):
        train(laid_out(layout, partial(Poisoned, field=field, value=value)))


def test_a_nan_in_an_actor_process_fails_the_run_by_name_and_leaves_finite_weights():
    settings = PROCESSES | {"topology.actors": 1, "topology.envs_per_actor": 4, "total_steps": 10**6}
    with pytest.raises(pipeline.PipelineError, match=r"Environment 2 .*step 7 of episode 3: reward is nan"):
        train(Poisoned, settings | {"algo.batch_size": 8})
    assert json.loads(Path("run/summary.json").read_text())["status"] == "failed"
    assert is_finite(pipeline.load_policy("run").model)


def test_weights_that_stop_being_finite_are_not_saved():
    class Spoiler(BaseCallback):
        def _on_step(self):
            self.agent.model.value_head.bias.detach().fill_(math.nan)
            return True

    with pytest.raises(TrainingError, match="not finite"):
        train(Constant, callbacks=[Spoiler()])
    assert not list(Path("run").rglob("*.safetensors"))


class TestEpisodesLongerThanTheRun:
    @pytest.fixture(scope="class")
    @staticmethod
    def result(tmp_path_factory):
        settings = {"total_steps": "null", "max_seconds": 1.2, "callbacks": "[progress]"}
        return train(partial(Constant, length=10**9), settings, run_dir=tmp_path_factory.mktemp("run"))

    def test_leave_the_mean_return_out_of_the_metrics(self, result):
        assert {"mean_return" in row for row in metrics_of(result.run_dir)} == {False}

    def test_give_a_summary_with_no_mean_return(self, result):
        assert json.loads((result.run_dir / "summary.json").read_text())["mean_return"] is None
