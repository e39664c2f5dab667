import functools

import hydra
import pytest
from hydra.core.global_hydra import GlobalHydra
from omegaconf import OmegaConf

from pipeline import ConfigError
from pipeline.config.compose import compose, override
from pipeline.config.hydra.settings import compose_settings
from pipeline.config.presets import conf_dir
from pipeline.config.schema import Config
from tests.support.running import train_inline


def options(group):
    return sorted(path.stem for path in (conf_dir() / group).glob("*.yaml"))


@functools.cache
def composed(*overrides):
    return compose(overrides)[0]


PRESETS = options("env")
NEEDS = {"flatland": "flatland", "atari": "ale_py", "lunarlander": "Box2D", "mujoco": "mujoco", "vizdoom": "vizdoom"}
NEEDS |= {"pong": "ale_py", "envpool": "envpool", "envpool_atari": "envpool"}


def test_the_default_is_appo_on_cartpole():
    assert composed() == composed("env=cartpole", "algo=appo")


@pytest.mark.parametrize("algo", options("algo"))
@pytest.mark.parametrize("model", options("model"))
@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_keeps_the_model_and_algorithm_chosen_on_the_command_line(preset, model, algo):
    config = composed(f"env={preset}", f"model={model}", f"algo={algo}")
    assert bool(config.model.lstm) == (model in ("lstm", "nav"))
    assert (config.model.memory is not None) == (model in ("gru", "ssm", "attention"))
    assert (config.algo.clip is None) == (algo in ("impala", "a3c"))
    assert config.algo.uses_replay == (algo in ("r2d2", "sac"))
    assert (config.algo.optimizer == "rmsprop") == (algo == "a3c")


@pytest.mark.parametrize("preset", PRESETS)
def test_a_value_on_the_command_line_beats_the_presets(preset):
    config = composed("total_steps=77", "algo.lr=0.123", "model.hidden=[3]", "env.num_envs=5", f"env={preset}")
    assert (config.total_steps, config.algo.lr, config.model.hidden, config.env.num_envs) == (77, 0.123, [3], 5)


@pytest.mark.parametrize("group", ["model", "algo"])
def test_every_file_of_tuned_values_is_for_a_choice_that_exists(group):
    assert set(options(f"tuned_{group}")) <= {f"{preset}_{option}" for preset in PRESETS for option in options(group)}


@pytest.mark.parametrize("preset", sorted(set(PRESETS) - {"gym"}))
def test_a_preset_takes_a_few_steps(preset):
    pytest.importorskip(NEEDS.get(preset, "gymnasium"))
    assert train_inline(None, f"env={preset}", "total_steps=64").steps >= 64


def test_cartpole_novel_has_memory_unless_told_otherwise():
    assert composed("env=cartpole_novel").model.lstm


@pytest.mark.parametrize(
    ("overrides", "widths"),
    [([], [256]), (["env=cartpole_novel"], [64]), (["env=cartpole_novel", "model.memory.widths=[8,8]"], [8, 8])],
)
def test_the_gru_preset_names_its_core_and_has_no_lstm(overrides, widths):
    model = compose_settings(["model=gru", *overrides]).model
    assert model.memory == {"_target_": "pipeline.models.cores.gru.GRUStack", "widths": widths}
    assert model.lstm == []


@pytest.mark.parametrize("core", ["gru", "ssm", "attention"])
def test_every_tuning_of_the_lstm_has_a_twin_for_each_core(core):
    tunings = options("tuned_model")
    assert {name.replace("_lstm", f"_{core}") for name in tunings} <= set(tunings)


def test_an_empty_list_selects_no_callbacks():
    assert composed("callbacks=[]").callbacks == {}


def test_interpolations_in_kwargs_are_resolved():
    kwargs = composed("seed=4", "+env.kwargs.level=${seed}", "+env.kwargs.percent=${now:%%}").env.kwargs
    assert kwargs == {"level": 4, "percent": "%"}


def test_default_folders_of_the_same_second_differ():
    assert len({compose([])[1] for _ in range(3)}) == 3


def test_the_callers_own_hydra_is_left_as_it_was(tmp_path):
    (tmp_path / "own.yaml").write_text("answer: 42")
    with hydra.initialize_config_dir(str(tmp_path), version_base="1.3"):
        compose([])
        assert OmegaConf.to_container(hydra.compose("own")) == {"answer": 42}
    assert not GlobalHydra.instance().is_initialized()


def test_overrides_of_a_saved_configuration_add_change_and_delete():
    saved = override(Config(), ["env.kwargs={a:1,b:2}"])
    assert override(saved, ["env.kwargs.a=5", "~env.kwargs.b", "+env.kwargs.c=[x]"]).env.kwargs == {"a": 5, "c": ["x"]}


@pytest.mark.parametrize("entry", ["env.idd=X", "env.id=A,B", "seed.x=1", "env.id=[", "seed=many"])
def test_a_bad_override_of_a_saved_configuration_is_refused(entry):
    with pytest.raises(ConfigError):
        override(Config(), [entry])
