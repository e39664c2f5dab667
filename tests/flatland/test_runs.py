"""`env=flatland` from end to end: training, a user's callbacks, and the episodes that a run records."""

import json
import shutil
import sys
from contextlib import closing

import pytest
from PIL import Image

import pipeline
from pipeline.callbacks import CallbackList
from pipeline.cli import eval as eval_command
from pipeline.cli import play as play_command
from pipeline.cli import replay as replay_command
from pipeline.errors import ConfigError
from pipeline.trajectories import ReplayError, Trajectory
from tests.flatland.driving import ROUTES, STOP, needs_flatland
from tests.support.running import SMALL, command, episodes_of, execute, metrics_of, train_inline

pytestmark = needs_flatland

PRESET = ["env=flatland", "topology.envs_per_actor=2"]
BREAKDOWNS = ["env.kwargs.malfunction_rate=0.05", "env.kwargs.malfunction_steps=[1,4]"]
MIDDLE = 20


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """By the command, in a real actor, with a callback from YAML."""
    run_dir, conf = tmp_path_factory.mktemp("run"), tmp_path_factory.mktemp("conf")
    (conf / "callbacks").mkdir()
    (conf / "callbacks/logbook.yaml").write_text("logbook: {id: tests.flatland.dispatch.Logbook, args: {name: yaml}}")
    overrides = [*SMALL, *PRESET, *BREAKDOWNS, "model=lstm", "model.lstm=[8]", "total_steps=400"]
    overrides += ["algo.lr=0"]  # so that the evaluated episode is the same every time
    overrides += ["callbacks=[logbook]", "snapshots.interval=10", f"hydra.run.dir={run_dir}"]
    done = command("train", "--config-dir", conf, *overrides, cwd=conf)
    assert done.returncode == 0, done.stderr
    return run_dir


@pytest.fixture(scope="module")
def evaluated(trained, tmp_path_factory):
    """The folder of one sampled episode, which one set of weights played."""
    run_dir = shutil.copytree(trained, tmp_path_factory.mktemp("copy") / "run")
    eval_command.main([str(run_dir), "--episodes", "1", "--seed", "3", "--sample"])
    return run_dir / "trajectories/eval"


@pytest.fixture
def episode(evaluated, tmp_path):
    (found,) = Trajectory.find(shutil.copytree(evaluated, tmp_path / "episode"))
    return found


def checked(episode, step):
    return json.loads(episode.rows[step].info)["checked"]


def require_whole_episodes(folder, name):
    books = [path.read_text().splitlines() for path in folder.glob(f"{name}-*.txt")]
    whole = [lines for lines in books if lines[-1].startswith("end")]
    assert whole
    for lines in whole:
        last = len(lines) - 2
        assert lines == ["start RailEnv 0", *(f"step RailEnv {n + 1}" for n in range(last)), f"end RailEnv {last}"]


def test_a_run_logs_who_arrived_and_flatlands_own_returns(trained):
    rows = episodes_of(trained)
    assert rows
    assert {float(row["arrived"]) for row in rows} <= {0, 1}
    assert all(float(row["return"]) <= 0 and float(row["return"]).is_integer() for row in rows)
    assert any("info/arrived" in row for row in metrics_of(trained))


def test_a_flatland_callback_from_yaml_runs_in_training_and_in_eval(trained, evaluated):
    require_whole_episodes(trained / "trajectories", "yaml")
    require_whole_episodes(evaluated, "yaml")


def test_flatland_callbacks_from_python_run_alone_in_lists_and_in_flatlands_own_container():
    from flatland.callbacks.callbacks import make_multi_callbacks

    from tests.flatland.dispatch import Logbook

    callbacks = [Logbook("alone"), CallbackList([Logbook("listed")]), make_multi_callbacks(Logbook("contained"))]
    result = train_inline(None, *PRESET, "callbacks=[]", "total_steps=256", callbacks=callbacks)
    for name in ("alone", "listed", "contained"):
        require_whole_episodes(result.run_dir / "trajectories", name)


def test_the_command_replays_what_training_recorded(trained):
    done = command("replay", trained)
    assert done.returncode == 0, done.stdout + done.stderr


def test_an_episode_replays_from_a_snapshot_in_its_middle(episode):
    assert episode.verify(MIDDLE + 5) == MIDDLE


def test_a_replay_names_the_train_whose_position_differs(episode):
    places = checked(episode, MIDDLE)
    name = next(name for name, place in places.items() if place)
    places[name][0] += 1
    episode.rows[MIDDLE].info = json.dumps({"checked": places})
    with pytest.raises(ReplayError, match=rf"step {MIDDLE} in position of train_\d"):
        episode.verify()


def test_a_missing_action_is_an_error_that_names_the_step_and_the_train(episode):
    step, name = next((step, name) for step, row in enumerate(episode.rows) for name in json.loads(row.action))
    with pytest.raises(ConfigError, match=f"{name} .*step {step}"):
        episode.fork("forks", step, actions=[{}])
    episode.rows[step].action = "{}"
    with pytest.raises(ReplayError, match=f"{name} at step {step}"):
        episode.verify()


def test_a_fork_from_the_middle_with_the_same_policy_repeats_the_episode(episode, trained):
    fork = episode.fork("forks", MIDDLE + 3, policy=pipeline.load_policy(trained), sample=True)
    assert episode.compare(fork) == []


def test_a_fork_that_stops_every_train_leaves_them_where_they_were(episode):
    stop = {f"train_{handle}": STOP for handle in range(3)}
    fork = episode.fork("forks", MIDDLE, actions=[stop] * 5)
    on_map = {name: place for name, place in checked(episode, MIDDLE).items() if place}
    assert on_map
    assert on_map.items() <= checked(fork, MIDDLE + 5).items()
    assert episode.compare(fork)[0].step == MIDDLE
    fork.verify()


def test_flatlands_loader_opens_a_snapshot_without_this_package(episode):
    script = (
        "import sys; sys.modules['pipeline'] = None\n"
        "from flatland.envs.persistence import RailEnvPersister\n"
        "print(RailEnvPersister.load_new(sys.argv[1])[0]._elapsed_steps)"
    )
    done = execute(sys.executable, "-c", script, episode.snapshot_path(MIDDLE))
    assert done.stdout.split() == [str(MIDDLE)], done.stderr


def test_what_flatlands_loader_opens_goes_on_as_recorded_through_its_breakdowns(episode):
    from flatland.envs.persistence import RailEnvPersister

    from pipeline.envs.flatland.choices import action_without_choice

    env, _ = RailEnvPersister.load_new(episode.snapshot_path(MIDDLE))
    breakdowns = sum(train.malfunction_handler.num_malfunctions for train in env.agents)
    for step in range(MIDDLE, len(episode)):
        chosen = json.loads(episode.rows[step].action)
        env.step({n: chosen.get(f"train_{n}", action_without_choice(env, train)) for n, train in enumerate(env.agents)})
        places = [train.current_configuration for train in env.agents]
        assert [place and [*place[0], place[1]] for place in places] == list(checked(episode, step + 1).values())
    assert env.dones["__all__"]
    assert sum(train.malfunction_handler.num_malfunctions for train in env.agents) > breakdowns


def test_a_restored_game_shows_its_rail_env(episode):
    with closing(episode.load_env(MIDDLE + 1)) as game:
        assert game.callback_env._elapsed_steps == MIDDLE + 1


def test_the_judge_ranks_the_shortest_path_above_the_blind_baselines(trained):
    from scoring.flatland import baselines, evaluate, greedy

    from pipeline.envs.flatland import make_flatland

    controllers = {"agent": greedy(pipeline.load_policy(trained)), **baselines()}
    scores = evaluate(make_flatland(**ROUTES), controllers, episodes=4)
    assert scores["shortest path"]["arrived"] > max(scores[name]["arrived"] for name in ("random", "always forward"))


def test_the_tables_judge_gives_the_runs_arrivals_first_and_the_baselines_on_both_sizes_of_map(trained):
    from scoring.flatland import judge

    figures = judge(trained, episodes=1)
    assert next(iter(figures)) == "arrived %"
    assert figures["arrived %"] < figures["deadlock avoidance arrived %"]  # the run has learnt nothing
    assert 0 < figures["larger: normalised"] < figures["larger: deadlock avoidance normalised"] <= 1


def test_play_and_replay_draw_each_step(trained, episode):
    play_command.main([str(trained), "--video", "played.gif", "--max-steps", "3"])
    replay_command.main([str(episode.table_path), "--video", "replayed.gif", "--from-step", str(len(episode) - 2)])
    with Image.open("played.gif") as played, Image.open("replayed.gif") as replayed:
        assert played.n_frames >= 4
        assert replayed.n_frames == 3
