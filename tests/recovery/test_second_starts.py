"""What a second start must not spoil, or trip over."""

from pathlib import Path

import pytest

import pipeline
from pipeline.callbacks import CheckpointCallback, StopTrainingOnMaxEpisodes
from tests.support.running import OnStep, contents_of, train_inline
from tests.support.toys import OneLegal, Paid


class Furnished(Paid):
    def reset(self, *, seed=None, options=None):
        self.room = {}
        return super().reset(seed=seed)

    def raise_pay(self):
        self.room["raised"], self.pay = True, 2.0


@pytest.mark.parametrize("mode", ["deterministic=false", "deterministic=true"])
def test_a_curriculums_call_may_need_what_a_reset_sets_up(mode):
    train_inline(Furnished, mode, callbacks=[OnStep(lambda it: it.training_env.env_method("raise_pay"))], run_dir="run")
    assert train_inline(Furnished, mode, "total_steps=900", run_dir="run").mean_return == 10


def test_a_call_that_no_longer_works_is_only_warned_of(caplog):
    train_inline(Furnished, callbacks=[OnStep(lambda it: it.training_env.env_method("raise_pay"))], run_dir="run")
    assert train_inline(Paid, "total_steps=256", run_dir="run").status == "finished"
    assert "raise_pay cannot be made again" in caplog.text


def test_a_factory_with_other_spaces_leaves_the_run_as_it_was():
    def stored():
        return {path: content for path, content in contents_of(Path("run")).items() if path.name != "train.log"}

    train_inline(Paid, run_dir="run")
    before = stored()
    with pytest.raises(pipeline.ConfigError, match="action space"):
        train_inline(lambda: OneLegal("info", 5), "total_steps=900", run_dir="run")
    assert stored() == before


def test_the_callback_object_that_stopped_a_run_keeps_it_stopped():
    stopper = StopTrainingOnMaxEpisodes(5)
    first, second = (train_inline(Paid, "total_steps=900", callbacks=[stopper], run_dir="run") for _ in range(2))
    assert (first.status, second) == ("stopped", first)


def test_keep_last_spares_the_checkpoint_that_a_deterministic_run_needs(caplog):
    callbacks = [CheckpointCallback(1, keep_last=1), OnStep(lambda it: 1 / (3 - it.n_calls))]
    with pytest.raises(ZeroDivisionError):
        train_inline(Paid, "deterministic=true", callbacks=callbacks, run_dir="run")
    train_inline(Paid, "deterministic=true", run_dir="run")
    assert "Resuming from" in caplog.text
