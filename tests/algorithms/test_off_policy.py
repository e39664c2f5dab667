"""R2D2 and SAC in whole runs: known answers, and every feature that goes with them."""

import json
import os
import signal
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from gymnasium.spaces import Box, Dict

import pipeline
from pipeline import ConfigError
from pipeline.algorithms.build import build_algorithm
from pipeline.cli import eval as eval_command
from pipeline.ranks.collective import Collective
from pipeline.trajectories import Trajectory
from tests.algorithms.probes import Forbidden, Parabola, SteadyPay, SteeredCue
from tests.determinism import runs
from tests.learning.harness import PROCESSES, Recorder, one_thread, train  # noqa: F401
from tests.support.probes import Aim, Constant, Cue, FarFromZero, Random, laid_out
from tests.support.running import OnStep, metrics_of

SHARED = {"algo.replay_start": 64, "algo.replay_ratio": 8, "algo.gamma": 0.5, "algo.lr": 0.005, "algo.burn_in": 2}
R2D2 = SHARED | {"algo": "r2d2", "algo.target_period": 10, "algo.n_step": 2}
SAC = SHARED | {"algo": "sac", "algo.target_tau": 0.1, "model.critic_hidden": "[32]"}
COLD = {"algo.initial_temperature": 1e-6, "algo.target_entropy": -100}  # so that Q holds no bonus for entropy
LSTM = {"model.lstm": "[16]", "model.previous_action": True}
GAMES = {"r2d2": "CartPole-v1", "sac": "Pendulum-v1"}
each_algorithm = pytest.mark.parametrize("algo", [R2D2, SAC], ids=["r2d2", "sac"])


def policy_after(env, settings, steps):
    return pipeline.load_policy(train(env, settings | {"total_steps": steps, "algo.lr_final_scale": 0}).run_dir)


@pytest.mark.parametrize(
    ("layout", "core", "length", "terminates", "q"),
    [
        ("single", {}, 3, False, 2.0),
        ("SAME_STEP", {}, 3, False, 2.0),
        ("SAME_STEP", {"model.lstm": "[8]"}, 3, False, 2.0),
        ("single", {}, 1, True, 1.0),
    ],
)
@pytest.mark.parametrize(("algo", "env"), [(R2D2, Constant), (SAC | COLD, SteadyPay)], ids=["r2d2", "sac"])
def test_q_bootstraps_through_a_truncation_and_stops_at_a_termination(algo, env, layout, core, length, terminates, q):
    factory = laid_out(layout, lambda env_index=0: env(env_index, length, terminates))
    assert policy_after(factory, algo | core | {"algo.lr": 0.01}, 1600).act([1]).value == pytest.approx(q, abs=0.1)


def test_r2d2s_q_values_are_those_of_the_best_legal_actions():
    policy = policy_after(Forbidden, R2D2 | {"algo.n_step": 1, "algo.epsilon_exponent": 0}, 2500)
    decision, details = policy.inspect([0], action_mask=[1, 1, 1])
    assert details["q_values"][0] == pytest.approx([0.5, 1.5, 2.5], abs=0.1)
    assert (decision.action, decision.value) == (2, pytest.approx(2.5, abs=0.1))
    assert policy.act([1], action_mask=[1, 1, 0]).action == 1


def test_r2d2s_value_is_in_the_environments_units():
    class Rich(Constant):
        def judge(self, action):
            return 300.0, True, False

    assert policy_after(Rich, R2D2 | {"algo.lr": 0.03}, 2000).act([1]).value == pytest.approx(300, rel=0.02)


def test_sacs_value_is_in_the_environments_units():
    class Rich(SteadyPay):
        def judge(self, action):
            return 3000.0, True, False

    assert policy_after(Rich, SAC | COLD, 1000).act([1]).value == pytest.approx(3000, rel=0.02)


def test_critics_that_start_afresh_forget_their_unit():
    old = pipeline.new_policy(Aim, ["algo=sac", "model.critic_hidden=[4,4]"])
    old.model.critics.unit.fill_(1e6)
    old.save("old.safetensors")
    settings = {"algo": "sac", "init_from": "old.safetensors", "init_strict": False, "total_steps": 1}
    run = Recorder()
    train(Aim, settings, [run])
    assert run.initial_weights["critics.unit"] == 1


def test_each_agent_explores_with_its_own_epsilon():
    run = Recorder()
    settings = {"algo.replay_start": 10**9, "algo.rollout": 512, "algo.batch_size": 4096, "total_steps": 16_000}
    frozen = {"model.normalize_observations": False, "algo.epsilon": 0.8, "algo.epsilon_exponent": 15}
    result = train(lambda: Constant(length=10**6), R2D2 | settings | frozen | {"topology.max_batch": 4}, [run])
    greedy = pipeline.load_policy(result.run_dir).act([1]).action
    agents = torch.cat([batch.agents for batch in run.batches])
    differs = torch.cat([(batch.action[..., 0] != greedy).float().mean(0) for batch in run.batches])
    epsilons = 0.8 ** (1 + 15 * (np.arange(8) * 0.618034 % 1))
    assert [differs[agents == agent].mean() for agent in range(8)] == pytest.approx(epsilons / 2, abs=0.03)


def test_sac_finds_the_best_action_and_tunes_its_entropy():
    run = Recorder()
    policy = pipeline.load_policy(train(Parabola, SAC | {"total_steps": 4000, "algo.lr": 0.01}, [run]).run_dir)
    decision = policy.act([1])
    assert (decision.action[0], decision.value) == pytest.approx((0.5, 1), abs=0.1)
    assert np.mean([losses["entropy"] for losses in run.losses[-50:]]) == pytest.approx(-1, abs=0.3)


@pytest.mark.parametrize(("algo", "env"), [(R2D2, Cue), (SAC, SteeredCue)], ids=["r2d2", "sac"])
def test_it_remembers_a_cue(algo, env):
    goal = {"algo.gamma": 0.9, "algo.epsilon": 0.1, "algo.replay_ratio": 4, "total_steps": 40_000, "target_return": 0.9}
    assert train(env, algo | LSTM | goal).status == "stopped"


@pytest.mark.parametrize(
    ("algo", "env", "goal"), [(R2D2 | {"algo.epsilon": 0.1}, FarFromZero, 9), (SAC, Aim, -6)], ids=["r2d2", "sac"]
)
def test_it_learns_through_the_processes_and_survives_their_deaths(algo, env, goal):
    def kill(callback):
        for number, role in ((20, "predictor"), (60, "actor")):
            if callback.n_calls == number:
                next(child for child in psutil.Process().children() if role in child.cmdline()).kill()

    result = train(env, algo | PROCESSES | {"total_steps": 40_000, "target_return": goal}, [OnStep(kill)])
    assert (result.status, result.restarts) == ("stopped", 2)
    assert result.graphs == {"learner": "used", "predictor": "used"}
    assert {"q_loss", "q", "replay_steps", "episode_length"} <= set().union(*metrics_of(result.run_dir))


@pytest.mark.parametrize("ratio", [0.25, 5])
def test_the_replay_ratio_is_held_whichever_side_is_faster(ratio):
    settings = R2D2 | PROCESSES | {"algo.replay_ratio": ratio, "algo.replay_start": 0, "total_steps": 2000}
    result = train(FarFromZero, settings)
    trained = pipeline.load_policy(result.run_dir).weights_version * 64
    assert ratio * (result.steps - 64) - 64 <= trained <= ratio * result.steps


def test_only_sacs_actor_goes_to_the_predictor():
    policy = pipeline.new_policy(Aim, ["algo=sac", "model.hidden=[64,64]", "model.critic_hidden=[256,256]"])
    algorithm = build_algorithm(policy.config, policy.model, torch.device("cpu"), Collective())
    published = algorithm.weights.named(algorithm.weights.to_arrays())
    parameters = {name for name, _ in policy.model.named_parameters()}
    assert published.keys() & parameters == {name for name in parameters if name.startswith("actor.")}
    assert sum(tensor.numel() for tensor in published.values()) < 5000


@each_algorithm
@pytest.mark.parametrize("core", [{}, LSTM], ids=["none", "lstm"])
def test_a_deterministic_run_that_is_interrupted_ends_with_the_same_weights(algo, core):
    settings = algo | core | {"algo.replay_size": 150, "algo.replay_ratio": 2, "algo.priority_exponent": 0.9}
    overrides = [f"{key}={value}" for key, value in settings.items()] + ["model.lstm=[]"] * (not core)
    env = FarFromZero if algo is R2D2 else Aim
    whole = runs.train("whole", *overrides, env=env)
    assert runs.story(runs.train_in_pieces("pieces", *overrides, env=env, rounds=4)) == runs.story(whole)
    assert pipeline.load_policy("whole").weights_version > 40


def test_a_deterministic_run_that_is_killed_long_after_its_checkpoint_ends_with_the_same_weights():
    overrides = [f"{key}={value}" for key, value in (R2D2 | {"algo.replay_size": 100}).items()]
    whole = runs.train("whole", *overrides, env=FarFromZero)
    first = runs.train("pieces", *overrides, "total_steps=150", env=FarFromZero)
    last = runs.train("pieces", *overrides, "total_steps=400", env=FarFromZero)
    assert first.steps < last.steps
    Path(f"pieces/checkpoints/rl_model_{last.steps}_steps.safetensors").unlink()
    assert runs.story(runs.train("pieces", *overrides, env=FarFromZero)) == runs.story(whole)


@each_algorithm
def test_it_evaluates_plays_and_exports(algo, capsys, monkeypatch):
    export, play = pytest.importorskip("pipeline.export"), pytest.importorskip("pipeline.cli.play")
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    evaluating = {"callbacks": "[eval]", "callbacks.eval.args.eval_freq": 200, "callbacks.eval.args.n_eval_episodes": 1}
    result = train(GAMES[algo["algo"]], algo | LSTM | evaluating | {"snapshots": "every_100"})
    assert Path("run/checkpoints/best_model.safetensors").exists() and Trajectory.find(result.run_dir)
    for flags in ([], ["--sample"]):
        capsys.readouterr()
        eval_command.main(["run", "--episodes=2", "--json", *flags])
        assert len(json.loads(capsys.readouterr().out)["returns"]) == 2
    play.main(["run", "--episodes=1", "--max-steps=3", "--video=run.gif"])
    assert Path("run.gif").stat().st_size
    assert "value" in [port["name"] for port in export.export_policy("run", "run.onnx")["outputs"]]


@each_algorithm
@pytest.mark.parametrize(
    "model", [{"model": "gru"}, {"model": "ssm"}, {"model": "attention", "model.memory.window": 4}, {"model": "nav"}]
)
def test_it_trains_every_weight_of_any_model(algo, model):
    if model["model"] == "nav":
        observations = Dict(rgb=Box(0, 255, (16, 16, 3), np.uint8), depth=Box(0, 7, (2, 2), np.uint8))
        model = model | {"model.lstm": "[4,16]", "model.conv_features": 8}  # four ReLUs could all be dead
    else:
        observations = Box(-1, 1, (2,))
        model = model | {"model.memory.widths": "[8]"}
    actions = FarFromZero.action_space if algo is R2D2 else Box(-1, 1, (2,))
    run = Recorder()
    train(lambda: Random(observations, actions), algo | model | {"total_steps": 150}, [run])
    unchanged = [name for name, each in run.model.named_parameters() if torch.equal(each, run.initial_weights[name])]
    assert unchanged == []


def test_r2d2_plays_itself():
    duels = pytest.importorskip("tests.selfplay.duels")
    duels.train("algo=r2d2", "algo.replay_start=32", "total_steps=640", max_opponents=3)
    assert len(duels.members_of(duels.standings_in())) > 1


def test_ctrl_c_between_two_updates_of_a_round_resumes():
    settings = SAC | {"algo.replay_ratio": 30}
    with pytest.raises(KeyboardInterrupt):
        train(Aim, settings, [OnStep(lambda callback: callback.n_calls == 5 and os.kill(os.getpid(), signal.SIGINT))])
    assert train(Aim, settings | {"total_steps": 200}).status == "finished"


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        (Aim, R2D2, "algo=r2d2 needs discrete actions.* Use algo=sac"),
        (Cue, SAC, "algo=sac needs continuous actions.* Use algo=r2d2"),
        (lambda: Random(Box(0, 1, (1,)), Box(-np.inf, np.inf, (1,))), SAC, "Give it bounds"),
        (Aim, SAC | {"model.distribution": "beta"}, "cannot use model.distribution=beta"),
        (Aim, SAC | {"algo.replay_ratio": 0}, "algo.replay_ratio=0.0 is not allowed"),
    ],
)
def test_what_cannot_work_is_refused(env, settings, message):
    with pytest.raises(ConfigError, match=message):
        train(env, settings)


def test_a_setting_that_the_algorithm_does_not_use_gets_a_warning():
    result = train(Constant, {"algo.replay_ratio": 3, "total_steps": 1})
    assert "does not use algo.replay_ratio" in (result.run_dir / "train.log").read_text()


def test_minatar_repeats_from_its_seed_and_trains():
    pytest.importorskip("minatar")
    settings = {"env": "minatar", "algo": "r2d2", "deterministic": True, "algo.replay_start": 64, "total_steps": 400}
    whole = train(None, settings, run_dir="whole")
    for steps in (200, 400):
        pieces = train(None, settings | {"total_steps": steps})
    assert pieces.weights_sha256 == whole.weights_sha256
