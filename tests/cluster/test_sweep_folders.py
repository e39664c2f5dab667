"""The names of a sweep's folders. The jobs only note where they run."""

from pathlib import Path

import pytest
from hydra.core.hydra_config import HydraConfig

from pipeline import ConfigError
from tests.cluster.scored import sweep


def folders(*arguments):
    found = []
    sweep(lambda _: found.append(Path(HydraConfig.get().runtime.output_dir).name) or 1.0, *arguments)
    return found


def test_an_extended_sweep_finds_its_jobs_again_and_names_new_ones_by_what_tells_them_apart():
    assert folders("env=acrobot", "algo.lr=0.1", "seed=0,1") == ["seed=0", "seed=1"]
    assert folders("env=acrobot", "algo.lr=1e-1,0.2", "seed=1") == ["seed=1", "algo.lr=0.2,seed=1"]
    assert folders("env=pendulum", "algo.lr=0.1", "seed=1") == ["algo.lr=0.1,env=pendulum,seed=1"]
    (without_any,) = folders("seed=1")
    assert without_any.startswith("seed=1-")


def test_a_name_that_is_cut_short_keeps_its_seed_even_where_only_a_file_gives_it():
    Path("my/experiment").mkdir(parents=True)
    Path("my/experiment/mine.yaml").write_text("# @package _global_\nseed: 7")
    names = folders("--config-dir", "my", "+experiment=mine", f"+env.kwargs.map={'a' * 200}1,{'a' * 200}2")
    assert len(set(names)) == 2
    assert all(name.startswith("env.kwargs.map=aaa") and name.endswith(",seed=7") and len(name) < 150 for name in names)


def test_a_study_names_its_trials_by_the_searched_keys_unless_it_was_begun_with_longer_names():
    pytest.importorskip("optuna")
    study = ["hydra/sweeper=optuna", "hydra.sweeper.n_trials=1", "algo.gamma=0.5", "algo.epochs=choice(2,2)"]
    assert folders(*study) == ["algo.epochs=2,seed=0"]
    Path("old/algo.epochs=2,algo.gamma=0.5,callbacks=[]").mkdir(parents=True)
    assert folders(*study, "hydra.sweep.dir=old") == ["algo.epochs=2,algo.gamma=0.5,callbacks=[]"]


@pytest.mark.parametrize(("content", "said"), [('{"format": 1, "fol', "damaged.*backup"), ('{"format": 9}', "Upgrade")])
def test_a_record_that_cannot_be_read_is_refused_and_kept(content, said):
    Path("sweep").mkdir()
    Path("sweep/folders.json").write_text(content)
    with pytest.raises(ConfigError, match=said):
        folders("seed=0,1")
    assert Path("sweep/folders.json").read_text() == content
