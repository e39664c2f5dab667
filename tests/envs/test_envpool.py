"""EnvPool itself, through the adapter and through whole runs."""

import copy
import gc
import json
import sys
from contextlib import ExitStack, closing
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import pytest
from gymnasium.envs.classic_control import CartPoleEnv
from gymnasium.spaces import Discrete, MultiBinary

from pipeline import ConfigError, EnvError
from pipeline.cli import eval as eval_command
from pipeline.config.compose import compose
from pipeline.config.presets import conf_dir
from pipeline.config.schema import EnvConfig
from pipeline.envs.envpool import EnvPoolVectorEnv
from pipeline.envs.probe import probe
from pipeline.envs.random_episode import play_at_random
from pipeline.envs.recipe import Recipe
from pipeline.envs.vector import VectorEnvs
from pipeline.play.camera import Camera
from tests.support.running import OnStep, episodes_of, eventually, execute, train_inline
from tests.trajectories.recording import record, restored, second_episode

pytest.importorskip("envpool")

LIMIT = 14  # about half of a new policy's poles fall sooner
CARTPOLE = ["env=envpool", f"+env.kwargs.max_episode_steps={LIMIT}"]


def recipe_of(task, **kwargs):
    return Recipe.from_config(EnvConfig(id=task, library="envpool", kwargs=kwargs))


def has_fallen(observation):
    return abs(observation[2]) > CartPoleEnv().theta_threshold_radians


def after(observation, action):
    """By Gymnasium's physics."""
    cart = CartPoleEnv()
    cart.state = observation
    return cart.step(action)[0]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """With `sequences` of rows: the observation, the action, and whether valid, ended and terminated."""
    watch = OnStep(lambda callback: copy.deepcopy(callback.locals["batch"]))
    evaluation = ["callbacks=[eval]", "callbacks.eval.args.eval_freq=300", "callbacks.eval.args.n_eval_episodes=2"]
    settings = [*CARTPOLE, *evaluation, "env.log_keys=[elapsed_step]", "total_steps=600", "algo.rollout=32"]
    result = train_inline(
        "CartPole-v1",
        *settings,
        "algo.batch_size=128",
        callbacks=[watch],
        run_dir=tmp_path_factory.mktemp("run"),
    )
    watch.run_dir, watch.steps, watch.sequences = result.run_dir, result.steps, []
    for batch in watch.seen:
        fields = batch.observations[0], batch.action[..., 0].long(), batch.valid, batch.ended, batch.terminated
        watch.sequences += [
            list(zip(*(field[:, column].tolist() for field in fields), strict=False))
            for column in range(batch.valid.shape[1])
        ]
    return watch


def steps_of(run):
    """Each real step, with the row that follows it."""
    return [(row, then) for rows in run.sequences for row, then in pairwise(rows) if row[2]]


def test_each_step_leads_to_its_own_observation_and_an_end_to_the_final_one(run):
    for (observation, action, *_), (following, *_) in steps_of(run):
        np.testing.assert_allclose(following, after(observation, action), atol=1e-5)


def test_only_the_row_after_an_end_is_no_step(run):
    assert {(ended, valid) for (*_, ended, _), (_, _, valid, *_) in steps_of(run)} == {(False, True), (True, False)}
    assert run.steps == sum(row[2] for rows in run.sequences for row in rows)


def test_a_fall_terminates_and_the_time_limit_truncates(run):
    ends = {(terminated, has_fallen(final)) for (*_, ended, terminated), (final, *_) in steps_of(run) if ended}
    assert ends - {(False, True)} == {(True, True), (False, False)}  # but for a fall on the very last step
    truncated = sum(ended and not terminated for rows in run.sequences for *_, ended, terminated in rows)
    lengths = [int(row["length"]) for row in episodes_of(run.run_dir)]
    assert (truncated, max(lengths)) == (lengths.count(LIMIT), LIMIT)


def test_episodes_are_logged_with_their_final_info(run):
    rows = episodes_of(run.run_dir)
    assert all(float(row["return"]) == int(row["length"]) == int(row["elapsed_step"]) for row in rows)
    assert {row["agent"] for row in rows} == set("0123")


def test_no_two_environments_start_alike(run):
    assert len({tuple(rows[0][0]) for rows in run.sequences}) == len(run.sequences)


def test_eval_gives_each_episode_its_seed(run, capsys):
    def lengths(*arguments):
        eval_command.main([str(run.run_dir), "env.kwargs.max_episode_steps=500", "--sample", "--json", *arguments])
        return json.loads(capsys.readouterr().out)["lengths"]

    five = lengths("--episodes=5")
    assert (lengths("--episodes=2", "--seed=3"), len(set(five)) > 1) == (five[3:], True)


def test_the_eval_callback_scores_it(run):
    lengths = np.load(run.run_dir / "evaluations.npz")["ep_lengths"]
    assert lengths.size and 0 < lengths.min() <= lengths.max() <= LIMIT


def test_a_recorded_episode_replays_and_restores():
    episode = second_episode(record(None, *CARTPOLE, "topology.envs_per_actor=1"))
    assert (episode.verify(), episode.snapshot(4).env_state, restored(episode, 4).from_snapshot) == (None, None, None)


def test_a_deterministic_run_repeats_across_an_interruption():
    settings = [*CARTPOLE, "deterministic=true", "callbacks=[]", "algo.schedule_steps=128"]
    train_inline(None, *settings, "total_steps=64", run_dir="halves")
    halves, whole = (train_inline(None, *settings, run_dir=folder) for folder in ("halves", "whole"))
    assert halves.weights_sha256 == whole.weights_sha256


def test_a_seed_starts_it_afresh_and_no_seed_goes_on():
    with closing(EnvPoolVectorEnv("CartPole-v1", 2)) as pool:
        starts = [pool.reset(seed=seed)[0].tobytes() for seed in (1, None, 2**40 + 5, 1)]
    assert (starts[3], len(set(starts))) == (starts[0], 3)


def test_results_keep_their_order_with_several_threads_and_are_not_overwritten():
    with (
        closing(EnvPoolVectorEnv("CartPole-v1", 16, num_threads=4)) as pool,
        closing(EnvPoolVectorEnv("CartPole-v1", 1)) as last,
    ):
        pool.reset(seed=0), last.reset(seed=15)
        kept = [pool.step(np.arange(16) % 2)[0] for _ in range(200)]
        alone = [last.step(np.ones(1, int))[0][0].copy() for _ in range(200)]
    np.testing.assert_array_equal([observations[15] for observations in kept], alone)


def test_it_steps_on_one_thread_and_closing_ends_its_threads():
    def threads():
        return {task.name for task in Path("/proc/self/task").iterdir()}

    def started_by(pool):
        before = threads()
        pool.reset(seed=0), pool.reset(seed=1)
        return threads() - before

    gc.collect()
    with (
        closing(EnvPoolVectorEnv("CartPole-v1", 8)) as usual,
        closing(EnvPoolVectorEnv("CartPole-v1", 8, num_threads=3)) as three,
    ):
        few, more = started_by(usual), started_by(three)
    assert len(more) - len(few) == 2
    assert eventually(lambda: not (few | more) & threads(), seconds=5)


@pytest.mark.parametrize("task", ["Pendulum-v1", "Snake-v1"])
def test_continuous_actions_and_masked_dict_observations_train(task):
    result = train_inline(task, "env=envpool", "callbacks=[]", "total_steps=64")
    assert (result.status, result.steps >= 64) == ("finished", True)


@pytest.mark.parametrize(
    ("kwargs", "space"), [({}, Discrete(6)), ({"use_combined_action": False}, MultiBinary(3))], ids=str
)
def test_a_vizdoom_task_has_actions_that_leave_buttons_alone(kwargs, space):
    with closing(recipe_of("Basic-v1", **kwargs).build_single(0)) as env:
        assert env.action_space == space
        _, first = env.reset(seed=0)
        infos = [env.step(np.zeros(space.shape, int))[-1] for _ in range(8)]
    assert infos[-1]["AMMO2"] == first["AMMO2"]


@pytest.mark.parametrize(("task", "steps"), [("Tetris-v0", 3), ("Cleaner-v0", 10)])
def test_the_mask_of_an_integer_box_holds(task, steps):
    """Both tasks end at an illegal action, and not so soon otherwise."""
    recipe = recipe_of(task)
    facts = probe(recipe, 0)
    assert facts.mask_source
    with closing(recipe.build_single(0)) as env:
        for seed in range(3):
            assert len(list(islice(play_at_random(env, facts, seed), steps + 1))) == steps + 1


def test_an_actor_imports_nothing_heavy_through_it():
    Path("jax.py").write_text("raise SystemExit('JAX was imported')")
    build = "from pipeline.envs.envpool import Pool; Pool('CartPole-v1', 1).reset()"
    done = execute(sys.executable, "-c", f"import sys; {build}; print(*sys.modules)")
    assert (done.returncode, done.stderr) == (0, "")
    assert {"envpool", "torch", "matplotlib"} & set(done.stdout.split()) == {"envpool"}


@pytest.mark.parametrize(
    ("task", "kwargs", "said"),
    [
        ("ALE/Breakout-v5", {}, "Did you mean Breakout-v5"),
        ("CartPole-v1", {"max_steps": 5}, "Did you mean max_episode_steps"),
        ("CartPole-v1", {"max_episode_steps": "long"}, "wrong type .* default is 500"),
        ("CartPole-v1", {"render_mode": "ansi"}, "render_mode must be"),
        ("CartPole-v1", {"seed": 0}, "Use seed=N"),
        ("CartPole-v1", {"batch_size": 1}, "topology.max_batch"),
        ("Pong-v5", {"reward_clip": True}, "algo.reward_clip"),
        ("Pong-v5", {"episodic_life": True}, "whole games"),
        ("TicTacToe-v1", {}, "several players"),
    ],
)
def test_what_cannot_work_is_refused_with_the_cure(task, kwargs, said):
    with pytest.raises((ConfigError, EnvError), match=said):
        recipe_of(task, **kwargs).build(0)


def test_a_missing_extra_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "envpool", None)
    with pytest.raises(ConfigError, match=r"pip install .*\[envpool\]"):
        recipe_of("CartPole-v1")


@pytest.mark.parametrize("tuning", sorted(conf_dir().glob("tuned_*/atari_*.yaml")), ids=lambda path: path.stem)
def test_the_atari_preset_has_the_tuning_of_the_one_on_ale(tuning):
    choice = f"{tuning.parent.name.removeprefix('tuned_')}={tuning.stem.removeprefix('atari_')}"
    ours, theirs = (compose([f"env={preset}", choice])[0] for preset in ("envpool_atari", "atari"))
    cure = f"Each atari_NAME.yaml needs an envpool_atari_NAME.yaml with `defaults: [{tuning.stem}]`."
    assert (ours.algo, ours.model) == (theirs.algo, theirs.model), cure


def test_an_atari_episode_is_a_whole_game_with_the_games_own_score():
    recipe = Recipe.from_config(compose(["env=envpool_atari", "env.id=Qbert-v5"])[0].env)
    rewards, lives, down = [], set(), np.full((1, 1), 5, np.float32)
    with ExitStack() as owner:
        group = VectorEnvs(recipe, probe(recipe, 0), range(1), 0, owner)
        [pictures] = group.reset().leaves
        while not (outcome := group.step(down)).ended[0]:
            rewards.append(outcome.rewards[0])
            lives.add(int(outcome.final_info(0)["lives"]))
        spare = group.step(down)
    assert (pictures.shape, pictures.dtype) == ((1, 4, 84, 84), np.uint8)
    assert (outcome.terminated[0], lives >= {1, 2, 3, 4}, max(rewards)) == (True, True, 25)
    assert (spare.ended[0], spare.rewards[0], spare.final_info(0)["lives"]) == (False, 0, 4)


def test_atari_is_cut_off_at_its_time_limit_and_is_seen_in_colour():
    with closing(Camera(recipe_of("Pong-v5", max_episode_steps=3))) as camera:
        camera.env.reset(seed=0)
        flags = [camera.env.step(0)[2:4] for _ in range(3)]
        frame = camera.frame()
    assert flags == [(False, False), (False, False), (False, True)]
    assert (frame.shape, camera.fps, (frame[..., 0] != frame[..., 2]).any()) == ((210, 160, 3), 15, True)
