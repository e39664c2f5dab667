"""The run folder, and the budgets and targets that end a run."""

import dataclasses
import json
import re
from contextlib import suppress
from pathlib import Path

import pytest
from omegaconf import OmegaConf

import pipeline
from pipeline import ConfigError
from pipeline.callbacks import BaseCallback
from tests.support.running import (
    INLINE,
    OnStep,
    command,
    contents_of,
    episodes_of,
    metrics_of,
    summary_of,
    train_inline,
)
from tests.support.toys import LENGTH, Paid, Strict


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    overrides = ["seed=3", "+env.kwargs.pay=${seed}", "algo.reward_clip=1", "env.log_keys=[level]"]
    return train_inline(Paid, *overrides, run_dir=tmp_path_factory.mktemp("run"))


def test_the_summary_has_the_documented_fields(result):
    fields = "format status reason steps episodes seconds steps_per_second mean_return restarts weights_sha256"
    assert set(summary_of(result.run_dir)) >= set(fields.split())


def test_the_result_has_the_fields_of_the_summary(result):
    assert dataclasses.asdict(result) == {**summary_of(result.run_dir), "run_dir": result.run_dir, "roles": None}


def test_training_ends_within_a_batch_of_total_steps(result):
    assert result.status == "finished"
    assert 128 <= result.steps < 128 + 32


def test_the_saved_configuration_is_resolved(result):
    assert OmegaConf.to_container(OmegaConf.load(result.run_dir / "config.yaml"))["env"]["kwargs"] == {"pay": 3}


def test_package_versions_are_beside_the_configuration(result):
    assert {"torch", "gymnasium", "numpy"} <= set(json.loads((result.run_dir / "versions.json").read_text()))


def test_the_metrics_have_the_documented_figures(result):
    figures = "steps seconds steps_per_second mean_return policy_loss value_loss entropy policy_lag prediction_batch"
    busy = {f"{stage}_busy" for stage in ("actor", "predictor", "learner")}
    assert set().union(*metrics_of(result.run_dir)) >= {*figures.split(), *busy}


def test_the_last_row_of_the_metrics_is_from_the_end(result):
    assert metrics_of(result.run_dir)[-1]["steps"] == result.steps


def test_the_episodes_have_the_documented_columns_and_then_the_log_keys(result):
    assert list(episodes_of(result.run_dir)[0]) == ["steps", "seconds", "agent", "return", "length", "level"]


def test_there_is_one_row_per_episode_in_unclipped_rewards(result):
    rows = [(float(row["return"]), int(row["length"])) for row in episodes_of(result.run_dir)]
    assert rows == [(3 * LENGTH, LENGTH)] * result.episodes != []


def test_the_final_checkpoint_is_all_that_is_in_checkpoints(result):
    assert [re.findall(r"\d+", path.name) for path in (result.run_dir / "checkpoints").iterdir()] == [
        [str(result.steps)]
    ]


def test_mean_return_is_over_the_last_100_episodes():
    result = train_inline(lambda env_index: Paid(pay=env_index**2, length=1 + env_index), "total_steps=500")
    returns = [float(row["return"]) for row in episodes_of(result.run_dir)]
    assert len(returns) > 100
    assert result.mean_return == pytest.approx(sum(returns[-100:]) / 100)


def test_a_target_stops_the_run_as_soon_as_100_episodes_meet_it():
    result = train_inline(Paid, "total_steps=null", f"target_return={LENGTH}")
    assert result.status == "stopped"
    assert 100 <= result.episodes < 110


def test_a_target_that_is_not_met_stops_nothing():
    assert train_inline(Paid, "total_steps=700", f"target_return={LENGTH + 0.01}").status == "finished"


def test_max_seconds_ends_a_run_that_never_fills_a_batch():
    result = train_inline(Paid, "max_seconds=0.05", "algo.batch_size=400000")
    assert (result.status, result.steps) == ("finished", 0)


def test_a_callback_stops_the_run():
    class Enough(BaseCallback):
        def _on_step(self):
            return self.n_calls < 2

    result = train_inline(Paid, callbacks=[Enough()])
    assert (result.status, metrics_of(result.run_dir)[-1]["updates"]) == ("stopped", 2)


def test_a_callbacks_exception_is_raised_after_the_checkpoint_and_the_summary():
    with pytest.raises(ZeroDivisionError):
        train_inline(Paid, callbacks=[OnStep(lambda _: 1 / 0)], run_dir="run")
    summary = summary_of(Path("run"))
    assert summary["status"] == "failed"
    assert pipeline.load_policy("run", checkpoint=summary["steps"]).action_space == Paid.action_space


def test_init_from_starts_from_that_runs_weights():
    frozen = ["model.normalize_observations=false", "model.normalize_returns=false"]
    first = train_inline(Strict, *frozen)
    second = train_inline(Strict, *frozen, f"init_from='{first.run_dir}'", "algo.lr=0", "seed=9")
    assert second.weights_sha256 == first.weights_sha256


def test_a_second_run_on_a_folder_in_use_is_refused_and_changes_nothing():
    def intrude(callback):
        if callback.n_calls == 1:
            return contents_of(Path("run")), command("train", *INLINE, "hydra.run.dir=run"), contents_of(Path("run"))

    intruder = OnStep(intrude)
    train_inline(Paid, callbacks=[intruder], run_dir="run")
    before, second, after = intruder.seen[0]
    assert second.returncode != 0
    assert "Another run is using" in second.stderr
    assert after == before


def test_nothing_of_a_trained_run_is_lost_to_another_run_on_its_folder():
    before = contents_of(train_inline(Paid, run_dir="run").run_dir)
    with suppress(ConfigError):
        train_inline(Strict, "model.hidden=[3]", run_dir="run")
    after = contents_of(Path("run"))
    assert [name for name, content in before.items() if not after.get(name, b"").startswith(content)] == []


def test_a_file_that_is_not_a_runs_is_never_overwritten():
    Path("config.yaml").write_text("mine")
    with pytest.raises(ConfigError, match=r"config.yaml"):
        train_inline(Paid, run_dir=".")
    assert Path("config.yaml").read_text() == "mine"


def test_a_folder_whose_run_failed_to_start_can_be_used_again():
    with pytest.raises(ZeroDivisionError):
        train_inline(lambda: 1 / 0, run_dir="run")
    assert train_inline(Paid, run_dir="run").status == "finished"
