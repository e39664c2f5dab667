import json
import shutil

import numpy as np
import onnx
import pytest
import torch
from PIL import Image

import pipeline
from pipeline.callbacks import BaseCallback, EvalCallback
from pipeline.cli import eval as eval_command
from pipeline.cli import play
from pipeline.envs.roles import assign_roles
from pipeline.export import export_policy
from pipeline.trajectories import Trajectory
from pipeline.trajectories.crash import Crash
from tests.roles.runs import Batches, episodes_of, metrics_of, train
from tests.roles.worlds import Signals


@pytest.fixture(scope="module")
def signals(tmp_path_factory):
    """A run with real processes, in which the roles differ in their spaces, networks and rollouts."""
    folder = tmp_path_factory.mktemp("signals")
    own = ["+policies.listener.model.lstm=[8]", "+policies.speaker.algo={rollout:4,batch_size:32,lr:0.02}"]
    callbacks = [EvalCallback(eval_freq=9000, n_eval_episodes=4)]
    settings = ["total_steps=12000", "algo.lr=0.01", "snapshots=every_step", "env.log_keys=[goal]", *own]
    return train("Signals", folder, *settings, callbacks=callbacks, inline=False)


def evaluate(capsys, *arguments):
    eval_command.main([*map(str, arguments), "--json"])
    return json.loads(capsys.readouterr().out.splitlines()[-1])


def test_roles_that_differ_learn_to_work_together_and_are_reported_apart(signals):
    summary = json.loads((signals.run_dir / "summary.json").read_text())
    assert summary["roles"] == signals.roles
    assert 0.9 < summary["roles"]["speaker"]["mean_return"] == summary["mean_return"] <= 1
    assert 10.9 < summary["roles"]["listener"]["mean_return"] <= 11
    rows = episodes_of(signals.run_dir)
    assert list(rows[0])[-2:] == ["goal", "role"]
    assert {(int(row["agent"]) % 3, row["role"], float(row["return"]) >= 10) for row in rows} == {
        (0, "speaker", False),
        (1, "listener", True),
        (2, "listener", True),
    }
    assert len(rows) == signals.episodes == signals.steps == sum(own["episodes"] for own in signals.roles.values())
    metrics = metrics_of(signals.run_dir)
    assert (metrics["roles/speaker/lr"], metrics["roles/listener/lr"], metrics["lr"]) == pytest.approx(
        (0.02, 0.01, 0.02)
    )
    assert metrics["Eval/roles/listener/episode_reward"] >= 10 > metrics["Eval/episode_reward"]
    assert "roles/listener/info/goal" in metrics and "info/goal" not in metrics


def test_each_role_loads_evaluates_plays_and_exports(signals, capsys, tmp_path):
    run = signals.run_dir
    speaker, listener = (pipeline.load_policy(run, role=role) for role in ("speaker", "listener"))
    assert (speaker.state_size, listener.state_size) == (0, 16)
    assert [listener.act(np.eye(3)[speaker.act(goal).action]).action for goal in (0, 1)] == [0, 1]
    with pytest.raises(pipeline.ConfigError, match="a policy for each of speaker, listener"):
        pipeline.load_policy(run)
    with pytest.raises(pipeline.ConfigError, match=r"no role listner\. Did you mean listener"):
        pipeline.load_policy(run, role="listner")

    scores = evaluate(capsys, run)
    assert {role: own["mean_return"] for role, own in scores["roles"].items()} == {"speaker": 1, "listener": 11}
    play.main([str(run), "--video", str(tmp_path / "a.gif"), "--role", "listener"])
    assert "speaker return 1.00 in 1 step(s), listener return 11.00" in capsys.readouterr().out
    assert Image.open(tmp_path / "a.gif").n_frames == 3
    description = export_policy(run, tmp_path / "listener.onnx", role="listener")
    assert description["role"] == "listener"
    assert [each.name for each in onnx.load(tmp_path / "listener.onnx").graph.input] == ["observation", "c0", "h0"]


def test_episodes_of_several_roles_replay_and_fork(signals, tmp_path):
    episode = Trajectory.find(signals.run_dir)[0]
    episode.verify()
    policies = {role: pipeline.load_policy(signals.run_dir, role=role) for role in ("speaker", "listener")}
    episode.fork(tmp_path, 0, policy=policies).verify()
    with pytest.raises(pipeline.ConfigError, match="No policy is given for listener_0"):
        episode.fork(tmp_path, 0, policy=policies["speaker"])


def test_a_frozen_role_keeps_another_runs_network_through_a_resume(signals, tmp_path, capsys):
    source = shutil.copytree(signals.run_dir, tmp_path / "source")
    frozen = ["algo.lr=0.02", "+policies.speaker.frozen=true", f"+policies.speaker.init_from={source}"]
    train("Signals", tmp_path / "run", "total_steps=100", "model.activation=relu", *frozen)
    shutil.rmtree(source)
    result = train("Signals", tmp_path / "run", "total_steps=5000", "model.activation=relu", *frozen)
    before, after = (pipeline.load_policy(run, role="speaker").model for run in (signals.run_dir, result.run_dir))
    torch.testing.assert_close(after.state_dict(), before.state_dict(), rtol=0, atol=0)
    assert result.mean_return == result.roles["listener"]["mean_return"] > 10.9

    untrained = train("Signals", tmp_path / "untrained", "total_steps=1", "algo.lr=0")
    swapped = evaluate(
        capsys, result.run_dir, "--episodes=40", "--sample", f"policies.speaker.init_from={untrained.run_dir}"
    )
    assert swapped["roles"]["speaker"]["mean_return"] < 0.8


def test_a_script_plays_a_role_in_training_and_in_evaluation(signals, tmp_path, capsys):
    script = "+env.scripts.speaker=tests.roles.worlds:tell_the_goal"
    result = train("Signals", tmp_path, "total_steps=4000", "algo.lr=0.02", "snapshots=every_step", script)
    assert result.mean_return > 10.9 and result.roles is None
    assert [pipeline.load_policy(tmp_path).act(word).action for word in np.eye(3)[:2]] == [0, 1]
    Trajectory.find(tmp_path)[0].verify()

    guessing = [signals.run_dir, "--episodes=40", "env.scripts.listener=tests.roles.worlds:guess"]
    first, again = evaluate(capsys, *guessing), evaluate(capsys, *guessing)
    assert first == again and 0.2 < first["mean_return"] < 0.8


def test_a_role_that_seldom_acts_gets_its_own_rows_and_holds_nobody_up(tmp_path):
    batches = Batches()
    train("Office", tmp_path, "total_steps=3000", callbacks=[batches])
    assert all(batch.valid.all() for batch in batches.by_role["worker"][8:])
    boss = torch.cat([batch.observations[0][batch.valid] for batch in batches.by_role["boss"]])
    assert set(boss[:, 0].tolist()) == {0, 10, 20} and (boss[:, 2] == 7).all()
    assert {(row["role"], row["length"]) for row in episodes_of(tmp_path)} == {("boss", "3"), ("worker", "23")}


def test_a_role_may_learn_from_replay_and_a_callback_reaches_the_others(tmp_path):
    class Slower(BaseCallback):
        def _on_step(self):
            self.agent.config.algo.lr = 1e-5
            return True

    r2d2 = "+policies.worker.algo={_target_:pipeline.algorithms.r2d2.R2D2,replay_start:100,replay_ratio:1,lr:0.002}"
    train("Office", tmp_path, "total_steps=1000", r2d2, callbacks=[Slower()])
    before = metrics_of(tmp_path)["roles/worker/replay_steps"]
    train("Office", tmp_path, "total_steps=1400", r2d2)
    metrics = metrics_of(tmp_path)
    assert metrics["roles/worker/replay_steps"] > before > 800
    assert (metrics["roles/worker/lr"], metrics["roles/boss/lr"]) == pytest.approx((0.002, 1e-5))


def test_a_crash_in_a_game_of_several_roles_comes_back(tmp_path):
    with pytest.raises(pipeline.WorkerError, match="the printer jammed at") as failure:
        train("CrashingOffice", tmp_path, "recovery.max_restarts=0", inline=False)
    with pytest.raises(RuntimeError) as again:
        Crash.load(Crash.locate(tmp_path)[0]).replay()
    assert str(again.value) in str(failure.value)


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        (None, {"speaker": ("speaker_0",), "listener": ("listener_0", "listener_1")}),
        ("per_agent", {name: (name,) for name in Signals.possible_agents}),
        ({"b": ["*_1", "listener_0"], "a": "s*"}, {"b": ("listener_0", "listener_1"), "a": ("speaker_0",)}),
    ],
)
def test_agents_get_their_roles(setting, expected):
    game = Signals()
    roles = assign_roles(
        game.possible_agents, setting, lambda name: (game.observation_space(name), game.action_space(name))
    )
    assert list(roles.items()) == list(expected.items())


@pytest.mark.parametrize(
    ("world", "override", "message"),
    [
        ("Signals", "env.roles={a:'speaker*',b:'listener*',c:'prey_*'}", r"'prey_\*', of c, matches no agent"),
        ("Signals", "env.roles={a:'speaker*',b:listener_0}", "no glob matches the agent listener_1"),
        ("Signals", "env.roles={a:'*_0',b:'listener*'}", "listener_0 is matched by a and b"),
        ("Signals", "env.roles={a:'*_0',b:'*_1'}", "role a share one policy, but the observation_space of speaker_0"),
        ("Signals", "env.roles=teams", "Use shared, by_name, per_agent"),
        ("Signals", "+policies.speker.frozen=true", "Did you mean speaker"),
        ("Signals", "+policies.speaker.lr=0.1", "any of model, algo, frozen, init_from"),
        ("Signals", "+policies.speaker.algo.gamma=2", r"In policies\.speaker: algo\.gamma=2"),
        ("Signals", "+policies={speaker:{frozen:true},listener:{frozen:true}}", "Every role is frozen"),
        ("Signals", "+env.scripts.listner=tests.roles.worlds:guess", "Did you mean listener"),
        ("Signals", "env.log_keys=[role]", "Take it out of env.log_keys"),
        ("Lottery", "+policies.a.frozen=true", "has one policy and no roles"),
        ("Peek", "env.roles=by_name", "are for PettingZoo games"),
    ],
)
def test_a_mistake_with_roles_is_refused_by_name(tmp_path, world, override, message):
    with pytest.raises(pipeline.PipelineError, match=message):
        train(world, tmp_path, "total_steps=1", override)
