"""A worker that fails is restarted, within a budget, and leaves what it takes to see why."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import chdir
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

import pipeline
from pipeline import EnvError, WorkerError
from pipeline.callbacks import EvalCallback
from pipeline.files import write_atomically
from tests.callbacks.subjects import evaluations
from tests.recovery.commands import CLEAN_UP_SECONDS, is_alive, simulators_of, training
from tests.recovery.subjects import FATAL_STEP, LENGTH, Detached, Doomed, Fragile, Script, Warnings, until
from tests.support.mishaps import MISHAPS
from tests.support.running import (
    DEADLINE_SECONDS,
    PIPELINE,
    OnStep,
    command,
    environ,
    episodes_of,
    eventually,
    summary_of,
    train_in_processes,
    train_inline,
)
from tests.support.toys import Paid

TIMEOUT = "recovery.timeout_seconds=2.5"
# Each fault, with the worker that has it and the words that its cause must hold.
IN_THE_ENVIRONMENT = {
    "raise": ("actor0", ["Traceback", "mishaps.py", "the reactor overheated"]),
    "exit": ("actor0", ["SystemExit: 3"]),
    "vanish": ("actor0", ["exited with status 0"]),
    "segfault": ("actor0", ["SIGSEGV", "_segfault"]),
    "block": ("actor0", ["recovery.timeout_seconds", "in _block\n"]),
    "block_in_c": ("actor0", ["recovery.timeout_seconds", "_block_in_c"]),
}
FROM_OUTSIDE = {
    "actor killed": ("actor1", ["SIGKILL"]),
    "predictor killed": ("predictor0", ["SIGKILL"]),
    "predictor frozen": ("predictor0", ["recovery.timeout_seconds"]),
}
FAULTS = IN_THE_ENVIRONMENT | FROM_OUTSIDE | {"evaluator": ("evaluator0", ["the reactor overheated"])}
AGENTS, PAY = 4, 5.0


@pytest.fixture(scope="module", autouse=True)
def slow_run(request, tmp_path_factory):
    """It sleeps for a minute, so it starts before the module's other tests and is looked at after them."""
    if not any(
        getattr(item, "function", None) is test_a_slow_environment_is_no_alarm for item in request.session.items
    ):
        yield None
        return
    folder = tmp_path_factory.mktemp("slow")
    # A group of three takes longer than the timeout for one step, and each of them does not.
    sizes = "topology.envs_per_actor=6", "algo.rollout=1", "algo.batch_size=3", "total_steps=3"
    with training(
        folder, "env.factory=tests.recovery.subjects:Ponderous", "recovery.timeout_seconds=5", *sizes
    ) as main:
        yield main, folder


def worker(name):
    words = f" {name[:-1]} {name[-1]} "
    children = psutil.Process().children()
    return next(each for each in children if each.status() != "zombie" and words in " ".join(each.cmdline()))


def crashes_of(run_dir):
    return sorted((run_dir / "crashes").glob("[0-9]*"))


def joined_steps(batch):
    """Valid steps whose next row is not the next of the same episode in the same process."""
    (shown,) = batch.observations
    follows = (shown[1:] - shown[:-1] == shown.new_tensor([0, 0, 1])).all(-1)
    return int((batch.valid[:-1] & ~follows).sum())


@pytest.fixture(scope="module")
def battered(tmp_path_factory):
    """One run that has every fault in turn, and after each trains on every environment again."""
    folder = tmp_path_factory.mktemp("battered")
    run = SimpleNamespace(folder=folder, run_dir=folder / "run", crashes={}, last_words={})

    def trains_on_all(script):
        agents = set()
        while len(agents) < AGENTS:
            yield
            agents.update(script.locals["episodes"].agents)

    def play(script):
        script.training_env.set_attr("pay", PAY - 2)
        script.training_env.env_method("add_pay", 2)
        for fault, (name, _) in FAULTS.items():
            yield from trains_on_all(script)
            victim, before = worker(name), crashes_of(run.run_dir)
            if fault in IN_THE_ENVIRONMENT:
                write_atomically(folder / "order", fault.encode())
            elif fault in FROM_OUTSIDE:
                victim.send_signal(signal.SIGSTOP if "frozen" in fault else signal.SIGKILL)
            else:
                write_atomically(folder / "evaluation_order", b"raise")
                evaluation.eval_now = True
            yield from until(lambda victim=victim: not victim.is_running())
            script.training_env.get_attr("pay")  # waits for a new actor
            yield from trains_on_all(script)
            yield from until(lambda before=before: crashes_of(run.run_dir) != before)
            run.crashes[fault] = crashes_of(run.run_dir)[len(before)]
            if fault in IN_THE_ENVIRONMENT:
                run.last_words[fault] = json.loads((folder / "last_words").read_text())
        run.pays = script.training_env.get_attr("pay")

    class OnRequest(EvalCallback):
        eval_now = False

        def _on_step(self):
            asked, self.eval_now = self.eval_now, False
            return super()._on_step() if asked else self.collect_background()

    # Its environment is numbered after those of training.
    evaluation = OnRequest(partial(Fragile, order=folder / "evaluation_order", victim=AGENTS), eval_freq=1)
    joins = OnStep(lambda callback: joined_steps(callback.locals["batch"]))
    topology = "topology.actors=2", "topology.envs_per_actor=2"
    with chdir(folder), Warnings() as run.warnings:
        run.result = train_in_processes(
            partial(Fragile, order=folder / "order"),
            *["callbacks=[]", "total_steps=null", "max_seconds=150", "recovery.max_restarts=20", TIMEOUT, *topology],
            callbacks=[Script(play), evaluation, joins],
            run_dir=run.run_dir,
        )
    assert run.result.status == "stopped", f"It got over only {list(run.crashes)}"
    run.joins = joins.seen
    return run


def test_the_summary_counts_every_restart(battered):
    assert summary_of(battered.run_dir)["restarts"] == battered.result.restarts == len(FAULTS)


def test_each_fault_has_one_folder_named_for_its_worker(battered):
    assert [path.name[5:] for path in crashes_of(battered.run_dir)] == [name for name, _ in FAULTS.values()]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faults_cause_is_kept(battered, fault):
    cause = (battered.crashes[fault] / "cause.txt").read_text()
    assert [word for word in FAULTS[fault][1] if word not in cause] == [], cause


@pytest.mark.parametrize("fault", FAULTS)
def test_a_restart_is_warned_of_with_where_to_look(battered, fault):
    name, folder = FAULTS[fault][0], battered.crashes[fault].name
    assert any(f"{name[:-1]} {name[-1]}" in message.lower() and folder in message for message in battered.warnings)


@pytest.mark.parametrize("fault", IN_THE_ENVIRONMENT)
def test_the_episode_is_kept_with_its_seed_and_every_action_up_to_the_fatal_one(battered, fault):
    episode = json.loads((battered.crashes[fault] / "episode.json").read_text())
    assert {key: episode[key] for key in ("env_index", "seed", "actions")} == {
        "env_index": 1,
        **battered.last_words[fault],
    }
    assert len(episode["actions"]) == FATAL_STEP


def test_a_restarted_environment_does_not_play_the_same_seeds_again(battered):
    assert len({words["seed"] for words in battered.last_words.values()}) == len(IN_THE_ENVIRONMENT)


def test_a_predictors_fault_has_no_episode(battered):
    assert not (battered.crashes["predictor killed"] / "episode.json").exists()


def test_no_step_that_is_trained_on_spans_a_restart(battered):
    assert sum(battered.joins) == 0


def test_no_logged_episode_is_cut_short_or_spans_a_restart(battered):
    assert {int(row["length"]) for row in episodes_of(battered.run_dir)} == {LENGTH}


def test_a_curriculums_calls_are_made_again_once_and_in_order(battered):
    assert battered.pays == [PAY] * AGENTS


def test_the_evaluation_that_crashed_is_made_again(battered):
    assert evaluations(battered.run_dir)["results"] == [[LENGTH] * 5]


def replay(battered, fault, *options, keys=""):
    """The environment is given its order again, and leaves its last words again."""
    (battered.folder / "order").write_text(fault)
    (battered.folder / "last_words").unlink(missing_ok=True)
    argv = [*PIPELINE, "replay", battered.crashes[fault], *options]
    return subprocess.run(argv, env=environ(), input=keys, capture_output=True, text=True, timeout=DEADLINE_SECONDS)


def test_replay_raises_the_exception_again_after_the_same_actions(battered):
    done = replay(battered, "raise")
    assert (done.returncode, "Traceback" in done.stderr, "the reactor overheated" in done.stderr) == (1, True, True)
    assert json.loads((battered.folder / "last_words").read_text()) == battered.last_words["raise"]


def test_replay_segfaults_again(battered):
    assert replay(battered, "segfault").returncode == -signal.SIGSEGV


def test_replay_opens_a_post_mortem_where_it_was_raised(battered):
    assert (
        "the mishap is raise" in replay(battered, "raise", "--pdb", keys="up\np 'the mishap is ' + mishap\nq\n").stdout
    )


def test_replay_takes_the_folder_of_all_crashes(battered, tmp_path):
    for fault in ("raise", "predictor killed"):
        shutil.copytree(battered.crashes[fault], tmp_path / "crashes" / battered.crashes[fault].name)
    (battered.folder / "order").write_text("raise")
    assert "RuntimeError: the reactor overheated" in command("replay", "crashes").stderr


@pytest.fixture(scope="module")
def doomed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("doomed")
    overrides = "env.factory=tests.recovery.subjects:Doomed", "+env.kwargs.mishap=raise", "total_steps=1e6"
    with training(folder, *overrides, "recovery.max_restarts=2") as main:
        status = main.wait(DEADLINE_SECONDS)
    return SimpleNamespace(status=status, output=(folder / "output").read_text(), run_dir=folder / "run")


def test_an_environment_that_keeps_failing_uses_up_the_budget(doomed):
    summary = summary_of(doomed.run_dir)
    assert (doomed.status, summary["status"], summary["restarts"]) == (1, "failed", 2)


def test_it_ends_with_its_own_traceback_and_names_the_budget(doomed):
    ending = doomed.output[doomed.output.rindex("\nError: ") :]
    words = "Traceback", "mishaps.py", "the reactor overheated", "recovery.max_restarts"
    assert [word for word in words if word not in ending] == []


def test_the_last_fault_has_its_folder_too(doomed):
    assert len(crashes_of(doomed.run_dir)) == 3


def test_it_ends_after_a_checkpoint(doomed):
    steps = summary_of(doomed.run_dir)["steps"]
    assert steps > 0
    assert pipeline.load_policy(doomed.run_dir, checkpoint=steps).act([0.0, 0.0]).action in (0, 1)


def test_restarts_are_counted_over_resumes(doomed):
    run_dir = shutil.copytree(doomed.run_dir, "run")
    overrides = "env=gym", "env.factory=tests.recovery.subjects:Doomed", "+env.kwargs.mishap=raise", "callbacks=[]"
    steps = summary_of(doomed.run_dir)["steps"]
    result = train_inline(None, *overrides, f"total_steps={steps + 1}", run_dir=run_dir)
    assert (result.status, result.restarts) == ("finished", 2)


def test_without_restarts_a_hang_is_reported_with_the_role_and_the_stack():
    with pytest.raises(WorkerError, match=r"(?s)actor 0.*recovery\.timeout_seconds.*in _block\b"):
        train_in_processes(partial(Doomed, "block"), "total_steps=null", "max_seconds=60", TIMEOUT, run_dir="run")


def test_a_dead_actors_simulators_go_while_the_learner_is_busy():
    """Their guard has died with the actor, so a kill of the main process in that time would leave them for good."""
    gone = []

    def play(_):
        simulators = simulators_of(Path.cwd())
        worker("actor0").kill()
        gone.append(simulators and eventually(lambda: not any(map(is_alive, simulators)), CLEAN_UP_SECONDS))
        yield

    train_in_processes(Detached, "recovery.max_restarts=1", callbacks=[Script(play)])
    assert gone == [True]


def second_cannot_be_built(env_index):
    return MISHAPS["raise"]() if env_index == 1 else Paid()


@pytest.mark.parametrize(
    ("env", "error"),
    [(second_cannot_be_built, WorkerError), (partial(Paid, pay=float("nan")), EnvError)],
    ids=["an exception in the first build", "a NaN"],
)
def test_what_a_restart_cannot_cure_ends_the_run_at_once(env, error):
    with pytest.raises(error):
        train_in_processes(env, "recovery.max_restarts=10", run_dir="run")
    assert summary_of(Path("run"))["restarts"] == 0


def test_a_slow_environment_is_no_alarm(slow_run):
    main, folder = slow_run
    assert main.wait(170) == os.EX_OK, (folder / "output").read_text()
    summary = summary_of(folder / "run")
    assert (summary["status"], summary["restarts"], crashes_of(folder / "run")) == ("finished", 0, [])
