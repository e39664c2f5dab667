"""Selecting callbacks with Hydra: the shipped files, and a user's own."""

import inspect
from pathlib import Path

import pytest
from omegaconf import OmegaConf

from pipeline import ConfigError
from pipeline.callbacks.factory import find_class
from pipeline.config.compose import compose
from tests.callbacks.subjects import endless, evaluations, saved_steps
from tests.support.running import INLINE, ROOT, command, train_inline
from tests.support.toys import Paid

SHIPPED = sorted((ROOT / "conf/callbacks").glob("*.yaml"))
EVALUATING = ["callbacks.eval.args.eval_freq=32", "callbacks.eval.args.eval_env={factory:tests.support.toys.Paid}"]


def selected(*overrides):
    return list(compose(overrides)[0].callbacks)


def run(*overrides, env=endless):
    return train_inline(env, *overrides, run_dir="run")


@pytest.mark.parametrize(
    ("overrides", "names"),
    [
        ([], ["checkpoint", "progress", "tensorboard"]),
        (["callbacks=[eval,checkpoint]"], ["eval", "checkpoint"]),
        (["+callbacks=eval"], ["checkpoint", "progress", "tensorboard", "eval"]),
        (["~callbacks.progress"], ["checkpoint", "tensorboard"]),
    ],
)
def test_overrides_select(overrides, names):
    assert selected(*overrides) == names


@pytest.mark.parametrize("order", [1, -1])
def test_an_addition_that_hydra_would_drop_is_refused(order):
    with pytest.raises(ConfigError, match="Name them all in one list"):
        selected(*["callbacks=[checkpoint]", "+callbacks=eval"][::order])


def test_the_command_refuses_it_too():
    done = command("train", *INLINE, "callbacks=[checkpoint]", "+callbacks=eval")
    assert done.returncode == 1 and "Name them all in one list" in done.stderr


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
def test_a_shipped_file_is_keyed_by_its_name_and_has_only_real_arguments(path):
    ((name, spec),) = OmegaConf.to_container(OmegaConf.load(path)).items()
    assert name == path.stem and set(spec.get("args", ())) <= set(inspect.signature(find_class(spec["id"])).parameters)


def test_checkpoint():
    run("callbacks=[checkpoint]", "callbacks.checkpoint.args.save_freq=32", "callbacks.checkpoint.args.keep_last=3")
    assert saved_steps("run/checkpoints", "rl_model") == [64, 96, 128]


def test_every_n_steps():
    run("callbacks=[every_n_steps]", "callbacks.every_n_steps.args.n_steps=64")
    assert saved_steps("run/checkpoints", "rl_model") == [64, 128]


def test_eval():
    overrides = ["callbacks.eval.args.eval_freq=1e2", "+callbacks.eval.args.eval_env.kwargs.pay=2"]
    run("callbacks=[eval]", "callbacks.eval.args.n_eval_episodes=2", *overrides, env=Paid)
    assert evaluations()["results"] == [[10, 10]]


def test_max_episodes():
    result = run("callbacks=[max_episodes]", "callbacks.max_episodes.args.max_episodes=1", env=Paid)
    assert result.reason == "StopTrainingOnMaxEpisodes asked to stop"


def test_stop_on_reward():
    result = run("callbacks=[eval,stop_on_reward]", *EVALUATING, "callbacks.stop_on_reward.args.reward_threshold=5")
    assert (result.status, result.steps) == ("stopped", 32)


def test_stop_on_reward_asks_for_its_threshold():
    with pytest.raises(ConfigError, match="reward_threshold has no default"):
        run("callbacks=[eval,stop_on_reward]")


def test_stop_on_plateau():
    limit = "callbacks.stop_on_plateau.args.max_no_improvement_evals=1"
    result = run("callbacks=[stop_on_plateau,eval]", *EVALUATING, limit)
    assert (result.status, result.steps) == ("stopped", 96)


def test_progress():
    run("callbacks=[progress]")
    assert "steps/s, 0 episodes" in Path("run/train.log").read_text()


def test_tensorboard():
    run("callbacks=[tensorboard]", "callbacks.tensorboard.args.log_dir=boards")
    assert list(Path("boards").glob("run_*/events.out.tfevents.*"))


def test_trajectories():
    run("callbacks=[trajectories]", "callbacks.trajectories.args.data_dir_override=kept", env=Paid)
    assert list(Path("kept").iterdir())


def test_a_stopper_can_be_nested_on_the_command_line():
    child = "callbacks.eval.args.callbacks_on_new_best=[{id:StopTrainingOnRewardThreshold,args:{reward_threshold:5}}]"
    assert run("callbacks=[eval]", *EVALUATING, child).status == "stopped"


A, B, C = (f"{{id: mine.Signature, args: {{word: {word}}}}}" for word in "abc")
USERS_FILES = {
    "as_list": (f"- {A}\n- {B}", "a b"),
    "nested_lists": (f"- {A}\n- - {B}\n  - - {C}", "a b c"),
    "lone_mapping": ("id: mine.Signature\nargs: {word: a}", "a"),
    "no_args": ("- id: mine.Signature", "unnamed"),
    "named": (f"named: {A}", "a"),
    "named_list": (f"named_list: [{B}, {C}]", "b c"),
}
CHOICES = {f"[{name}]": words for name, (_, words) in USERS_FILES.items()} | {
    "[checkpoint,named_list,named]": "b c a",
    "[checkpoint,lone_mapping]": "a",
}


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    home = tmp_path_factory.mktemp("user")
    (home / "mine.py").write_text("from tests.callbacks.subjects import Signature")
    (home / "my_conf/callbacks").mkdir(parents=True)
    for name, (text, _) in USERS_FILES.items():
        (home / f"my_conf/callbacks/{name}.yaml").write_text(text)
    overrides = [
        *INLINE,
        f"callbacks={','.join(CHOICES)}",
        "hydra.sweep.dir=out",
        "hydra.sweep.subdir=${hydra.job.num}",
    ]
    done = command("train", "--config-dir", "my_conf", "-m", *overrides, cwd=home)
    assert done.returncode == 0, done.stderr
    return {choice: home / "out" / str(number) for number, choice in enumerate(CHOICES)}


@pytest.mark.parametrize("choice", CHOICES)
def test_a_users_own_file_runs(choice, sweep):
    assert (sweep[choice] / "signatures.txt").read_text().split() == CHOICES[choice].split()
