"""One seed and one number of environments give one result, whatever happens on the way."""

from pathlib import Path

import psutil
import pytest
from gymnasium.vector import AutoresetMode
from torch import nn

import pipeline
from pipeline.callbacks import CheckpointCallback
from tests.determinism import worlds
from tests.determinism.runs import Gale, at_round, story, train, train_in_pieces
from tests.determinism.worlds import Drift
from tests.support.running import metrics_of
from tests.support.toys import OneLegal, vectorised

PROCESSES = ["topology.inline=false", "topology.actors=3", "topology.predictors=2"]


class Dropping(nn.Sequential):
    def __init__(self, space):
        super().__init__(nn.Linear(3, 8), nn.BatchNorm1d(8), nn.Dropout(0.3))


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    return story(train(tmp_path_factory.mktemp("run")))


def test_another_seed_gives_other_weights(undisturbed):
    assert train("run", "seed=1").weights_sha256 != undisturbed[0]


@pytest.mark.parametrize("topology", ["topology.actors=2", "topology.actors=7", "topology.max_batch=1"])
def test_the_grouping_does_not_matter(undisturbed, topology):
    assert story(train("run", topology, "topology.predictors=2")) == undisturbed


def test_processes_timing_and_killed_workers_do_not_matter(undisturbed, monkeypatch):
    def kill(role):
        next(child for child in psutil.Process().children() if role in child.cmdline()).kill()

    monkeypatch.setenv("JITTER", "1")
    faults = [at_round(2, lambda: kill("actor")), at_round(6, lambda: kill("predictor"))]
    result = train("run", *PROCESSES, callbacks=[*faults, at_round(11, Path("crash once").touch)])
    assert result.restarts == 3
    assert story(result) == undisturbed


def test_an_episode_that_always_crashes_is_given_up_alike_by_any_topology():
    results = [
        train(f"run{actors}", "topology.inline=false", f"topology.actors={actors}", env=worlds.Cursed)
        for actors in (1, 2)
    ]
    assert results[0].restarts > 0
    assert story(results[0]) == story(results[1])


@pytest.mark.parametrize(
    ("env", "overrides"),
    [
        (Drift, []),
        (Drift, ["env.num_envs=3", "algo.batch_size=40", "total_steps=1000"]),
        (Drift, ["env.num_envs=16", "algo=impala", "model.shared_encoder=false"]),
        (Drift, ["+env.kwargs.endless=true"]),
        (Drift, [f"+model.encoder={{_target_: {__name__}.Dropping}}"]),
        (lambda: OneLegal("info", actions=5), []),
        (vectorised(Drift, AutoresetMode.SAME_STEP), []),
    ],
    ids=["ragged", "few agents", "many agents", "endless", "dropout", "masks", "vector"],
)
def test_interruptions_do_not_matter(env, overrides):
    assert story(train_in_pieces("pieces", *overrides, env=env)) == story(train("whole", *overrides, env=env))


def test_a_curriculum_goes_on_exactly(undisturbed):
    whole = story(train("whole", callbacks=[Gale()]))
    assert whole != undisturbed
    assert story(train_in_pieces("pieces", callbacks=lambda: [Gale()])) == whole
    assert story(train("processes", *PROCESSES[:2], callbacks=[Gale()])) == whole


def test_a_callbacks_checkpoint_is_exact_though_later_callbacks_had_not_run():
    def callbacks(*more):
        return [CheckpointCallback(save_freq=1), Gale(), *more]

    with pytest.raises(ZeroDivisionError):
        train("broken", callbacks=callbacks(at_round(8, lambda: 1 / 0)))
    resumed = train("broken", callbacks=callbacks())
    assert "Resuming from" in Path("broken/train.log").read_text()
    assert story(resumed) == story(train("whole", callbacks=callbacks()))


def test_a_raised_budget_goes_on_exactly_where_the_schedule_has_its_own_length(undisturbed):
    train("run", "total_steps=300", "algo.schedule_steps=500")
    assert story(train("run", "algo.schedule_steps=500")) == undisturbed


def test_acting_runs_a_round_ahead_of_learning():
    result = train("run", "env.num_envs=4", "algo.batch_size=32", "algo.minibatches=1", "algo.epochs=1")
    lags = [row["policy_lag_max"] for row in metrics_of(result.run_dir) if "policy_lag_max" in row]
    assert lags[0] <= 1 and set(lags[1:]) == {1}  # the first round was played with the weights that train on it


def test_the_default_number_of_environments_does_not_follow_the_actors():
    results = [train(f"run{actors}", "env.num_envs=null", f"topology.actors={actors}") for actors in (1, 9)]
    assert story(results[0]) == story(results[1])


def test_a_resume_with_another_number_of_environments_is_refused():
    train("run", "total_steps=100")
    with pytest.raises(pipeline.ConfigError, match=r"7 environments.*topology\.envs_per_actor"):
        train("run", "topology.actors=2", "topology.envs_per_actor=4")


@pytest.mark.parametrize(
    ("env", "field"),
    [(worlds.Unseeded, "reward"), (worlds.Remembering, "observation"), (worlds.GloballySeeded, "observation")],
)
def test_an_environment_that_does_not_repeat_is_named_at_the_start(env, field):
    with pytest.raises(pipeline.EnvError, match=f"{env.__name__} does not repeat from its seed.*{field} differs"):
        train("run", env=env)
    assert not Path("run/checkpoints").exists()


def test_an_environment_that_has_changed_since_the_checkpoint_is_named():
    def windy():
        env = Drift()
        env.blow(1.0)
        return env

    train("run", "total_steps=200")
    with pytest.raises(pipeline.EnvError, match="another observation"):
        train("run", env=windy)
