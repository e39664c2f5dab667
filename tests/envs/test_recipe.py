import shlex
import threading
from pathlib import Path

import gymnasium as gym
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv

from pipeline import ConfigError, EnvError, PipelineError
from pipeline.config.schema import EnvConfig
from pipeline.envs.recipe import Recipe
from tests.support.running import episodes_of, train_in_processes, train_inline
from tests.support.toys import LENGTH, OldReset, OldStep, Paid, paid_its_index, vectorised

DOUBLE = "{_target_: tests.support.toys.Affine, times: 2}"
ADD_TEN = "{_target_: tests.support.toys.Affine, plus: 10}"


def pay_per_step(result):
    return {float(row["return"]) / int(row["length"]) for row in episodes_of(result.run_dir)}


def pay_by_agent(result):
    return {(int(row["agent"]), float(row["return"]) / LENGTH) for row in episodes_of(result.run_dir)}


@pytest.fixture
def register():
    def add(entry_point, **options):
        gym.register("Scratch-v0", entry_point, **options)
        return "Scratch-v0"

    yield add
    del gym.registry["Scratch-v0"]


def test_kwargs_reach_a_factory():
    result = train_inline(None, "env=gym", "env.factory=tests.support.toys:Paid", "+env.kwargs.pay=7")
    assert pay_per_step(result) == {7}


def test_kwargs_reach_an_id_and_beat_the_registered_ones(register):
    assert pay_per_step(train_inline(register(Paid, kwargs={"pay": 2}), "+env.kwargs.pay=7")) == {7}


def test_a_misspelt_kwarg_of_a_factory_is_refused_with_the_nearest():
    with pytest.raises(ConfigError, match=r"no argument lenght. Did you mean length"):
        train_inline(Paid, "+env.kwargs.lenght=3")


def test_a_misspelt_kwarg_of_an_id_is_refused_by_name():
    with pytest.raises(ConfigError, match="gravty"):
        train_inline("Pendulum-v1", "+env.kwargs.gravty=3")


def test_each_environment_gets_its_agents_number_as_env_index():
    result = train_inline(paid_its_index, "topology.actors=2", "topology.envs_per_actor=3")
    assert pay_by_agent(result) == {(agent, agent) for agent in range(6)}


def test_a_vector_environment_gets_its_first_agents_number_as_env_index():
    def make(env_index, num_envs):
        return SyncVectorEnv([lambda i=i: Paid(pay=env_index + i) for i in range(num_envs)])

    assert pay_by_agent(train_inline(make, "topology.envs_per_actor=5")) == {(agent, agent) for agent in range(5)}


def test_a_vector_environment_may_choose_its_own_size():
    result = train_inline(lambda: SyncVectorEnv([Paid] * 3), "topology.envs_per_actor=6")
    assert pay_by_agent(result) == {(agent, 1) for agent in range(6)}


def test_an_ids_native_vector_environment_trains():
    assert pay_per_step(train_inline("CartPole-v1", "env.vector=true", "total_steps=512")) == {1}


@pytest.mark.parametrize(("wrappers", "pay"), [(f"[{DOUBLE},{ADD_TEN}]", 12), (f"[{ADD_TEN},{DOUBLE}]", 22)])
def test_wrappers_are_applied_in_order(wrappers, pay):
    assert pay_per_step(train_inline(Paid, f"env.wrappers={wrappers}")) == {pay}


def test_the_users_wrappers_come_after_a_presets():
    assert pay_per_step(train_inline(Paid, f"env.wrappers=[{ADD_TEN}]", f"env.preset_wrappers=[{DOUBLE}]")) == {12}


def test_an_ordinary_wrapper_fits_a_vector_factory():
    make = vectorised(Paid, AutoresetMode.SAME_STEP)
    assert pay_per_step(train_inline(make, f"env.wrappers=[{DOUBLE}]")) == {2}


def test_an_ordinary_wrapper_fits_the_atari_preset():
    pytest.importorskip("ale_py")
    limit = "env.wrappers=[{_target_: gymnasium.wrappers.TimeLimit, max_episode_steps: 6}]"
    result = train_inline(None, "env=atari", limit, "topology.envs_per_actor=2", "total_steps=1")
    assert {row["length"] for row in episodes_of(result.run_dir)} == {"6"}


def test_a_vector_wrapper_on_a_single_environment_is_refused():
    with pytest.raises(ConfigError, match="ClipReward does not fit"):
        train_inline(Paid, "env.wrappers=[{_target_: gymnasium.wrappers.vector.ClipReward, max_reward: 1}]")


def test_environments_with_different_spaces_are_refused():
    with pytest.raises(EnvError, match=r"Environment 2 .* has the spaces"):
        train_inline(lambda env_index: gym.make("Acrobot-v1" if env_index == 2 else "CartPole-v1"))


def test_a_factory_that_returns_the_same_environment_every_time_is_refused():
    env = Paid()
    with pytest.raises(EnvError, match="same"):
        train_inline(lambda: env)


def test_a_factory_that_returns_no_environment_is_refused():
    with pytest.raises(EnvError, match="NoneType"):
        train_inline(lambda: None)


def test_a_factory_that_cannot_be_sent_to_an_actor_is_refused_with_the_cure():
    lock = threading.Lock()
    with pytest.raises(ConfigError, match=r"topology.inline=true"):
        train_in_processes(lambda: Paid(info={"lock": lock}))


def test_a_four_value_step_is_refused_with_the_cure():
    with pytest.raises(EnvError, match=r"returned 4 values.*terminated, truncated"):
        train_inline(OldStep)


def test_a_four_value_step_under_a_time_limit_is_refused_with_the_cure(register):
    with pytest.raises(EnvError, match="terminated, truncated"):
        train_inline(register(OldStep, max_episode_steps=10))


def test_a_reset_without_a_seed_is_refused_with_the_cure():
    with pytest.raises(EnvError, match="seed=None"):
        train_inline(OldReset)


def test_a_misspelt_id_is_refused_with_the_nearest():
    with pytest.raises(ConfigError, match="Did you mean CartPole-v1"):
        train_inline("CartPoel-v1")


def test_an_id_may_leave_out_its_version():
    assert Recipe.from_config(EnvConfig(id="CartPole")).name == "CartPole-v1"


def test_an_id_may_name_the_module_that_registers_it(monkeypatch):
    Path("registers.py").write_text("import gymnasium\ngymnasium.register('Own-v0', 'tests.support.toys:Paid')\n")
    monkeypatch.syspath_prepend(Path.cwd())
    try:
        assert pay_per_step(train_inline("registers:Own-v0")) == {1}
    finally:
        gym.registry.pop("Own-v0", None)


def test_an_id_that_begins_with_a_packages_name_is_offered_with_that_module(monkeypatch):
    Path("mazes.py").write_text("raise AssertionError('a guess must not be imported')\n")
    monkeypatch.syspath_prepend(Path.cwd())
    with pytest.raises(ConfigError, match=r"use env\.id=mazes:Mazes-Small-v0"):
        Recipe.from_config(EnvConfig(id="Mazes-Small-v0"))


@pytest.mark.parametrize(
    ("name", "said"), [("CartPoel-v1", "Did you mean gymnasium:CartPole-v1"), ("Zzz", "gymnasium registers none")]
)
def test_the_cure_for_an_unknown_id_keeps_its_module(name, said):
    with pytest.raises(ConfigError, match=said):
        Recipe.from_config(EnvConfig(id=f"gymnasium:{name}"))


class Briefed(gym.ObservationWrapper):
    def __init__(self):
        super().__init__(Paid())
        self.observation_space = gym.spaces.Dict(mission=gym.spaces.Text(5), view=self.env.observation_space)

    def observation(self, observation):
        return {"mission": "go", "view": observation}


def test_the_override_that_is_offered_for_a_text_field_trains():
    with pytest.raises(EnvError, match=r"observation\['mission'\] is a Text space") as refusal:
        train_inline(Briefed)
    override = shlex.split(str(refusal.value).partition("drops it: ")[2])
    assert pay_per_step(train_inline(Briefed, *override)) == {1}


@pytest.mark.parametrize(
    ("factory", "said"),
    [
        ("nowhere:make", "no module nowhere"),
        ("tests.support.toys:Payd", "Did you mean Paid"),
        ("my/file.py", "module:name"),
        ("tests.support.toys:LENGTH", "a class or a function"),
    ],
)
def test_a_factory_that_cannot_be_found_is_refused(factory, said):
    with pytest.raises(PipelineError, match=said):
        Recipe.from_config(EnvConfig(factory=factory))
