"""Population-based training, through `pipeline train -m hydra/sweeper=pbt`."""

import csv
import json
import re
import signal
from pathlib import Path

import pytest
from omegaconf import OmegaConf

from pipeline import ConfigError, TrainingError
from pipeline.cli import train
from pipeline.population.member import MemberJob
from pipeline.runs.checkpoints import load_checkpoint
from pipeline.runs.folder import RunFolder
from tests.cluster.scored import as_a_command
from tests.support.running import INLINE, command, contents_of, forked_python, metrics_of, summary_of

PBT = ["-m", "hydra/sweeper=pbt", "hydra.sweep.dir=pbt", "hydra.sweeper.interval=128", *INLINE, "callbacks=[]"]
PAID = ["env=gym", "env.factory=tests.cluster.members:make"]
TUNED = [
    *[*PBT, *PAID, "hydra.sweeper.population=3", "total_steps=384", "algo.lr_final_scale=0", "deterministic=true"],
    *["+env.kwargs.fate=interval(1,9)", "algo.lr=tag(log,interval(1e-5,1e-2))", "algo.epochs=interval(1,3)"],
]
PAIR = [*PBT, *PAID, "hydra.sweeper.population=2", "total_steps=256"]


def population(*arguments):
    with as_a_command():
        train.main(list(arguments))
    return table_of(Path())


def table_of(folder):
    with (folder / "pbt/pbt.csv").open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def calm(tmp_path_factory):
    """The working folder of a population that nothing disturbed."""
    folder = tmp_path_factory.mktemp("calm")
    done = command("train", *TUNED, cwd=folder)
    assert done.returncode == 0, done.stderr
    return folder


def test_the_table_has_each_member_in_each_generation_and_the_worst_takes_over_from_the_best(calm):
    rows = table_of(calm)
    assert ",".join(rows[0]) == "generation,member,parent,steps,score,algo.epochs,env.kwargs.fate,algo.lr"
    assert [(row["generation"], row["member"]) for row in rows] == [(g, m) for g in "012" for m in "012"]
    assert [row["parent"] for row in rows[:3]] == [""] * 3
    for before, now in ((rows[:3], rows[3:6]), (rows[3:6], rows[6:])):
        worst, middle, best = sorted(range(3), key=lambda member: float(before[member]["score"]))
        assert [int(now[member]["parent"]) for member in (worst, middle, best)] == [best, middle, best]
        values = [[list(row.values())[5:] for row in generation] for generation in (before, now)]
        assert values[1][worst] != values[1][best] == values[0][best]
    for row in rows:
        assert 0 <= int(row["steps"]) - 128 * (int(row["generation"]) + 1) < 32
        # Only the episodes of this generation count, and they were paid at the mutated rate.
        assert float(row["score"]) == pytest.approx(5 * float(row["env.kwargs.fate"]), rel=0.1)
        assert row["algo.epochs"] in ("1", "2", "3")


def test_a_member_goes_on_from_its_parents_checkpoint_with_its_own_rate_on_one_schedule(calm):
    rows = table_of(calm)
    (child,) = [row for row in rows[6:] if row["parent"] != row["member"]]
    steps = int(rows[3 + int(child["parent"])]["steps"])
    own, parents = (RunFolder(calm / f"pbt/member_{child[key]}") for key in ("member", "parent"))
    assert own.checkpoint_at(steps).read_bytes() == parents.checkpoint_at(steps).read_bytes()
    updates = [load_checkpoint(path).progress["updates"] for path in own.trained_checkpoints()]
    assert (updates[0] - updates[1]) % int(child["algo.epochs"]) == 0 < updates[0] - updates[1]
    for number in range(3):
        lineage = [rows[6 + number]]
        while lineage[0]["parent"]:
            lineage.insert(0, rows[3 * (int(lineage[0]["generation"]) - 1) + int(lineage[0]["parent"])])
        for row in metrics_of(calm / f"pbt/member_{number}"):
            generation = next(each for each in lineage if row["steps"] <= int(each["steps"]))
            assert row["settings/algo.lr"] == float(generation["algo.lr"])
            if "lr" in row:  # the mean over the row's updates, of a rate that falls to 0 at total_steps
                third = int(generation["generation"]) / 3
                assert 1 - third - 0.45 < row["lr"] / row["settings/algo.lr"] <= 1 - third + 1e-6


def test_best_is_a_copy_of_the_best_members_finished_run(calm):
    best = max(table_of(calm)[6:], key=lambda row: float(row["score"]))
    assert contents_of(calm / "pbt/best") == contents_of(calm / f"pbt/member_{best['member']}")
    assert summary_of(calm / "pbt/best")["status"] == "finished"
    assert OmegaConf.load(calm / "pbt/best/config.yaml").algo.lr == float(best["algo.lr"])


def test_a_population_that_is_killed_again_and_again_ends_as_one_that_was_not(calm):
    # Before a member's checkpoint, before a take-over's two renamings, before the table, and before best/.
    for name in ("member_1/checkpoints/.*", "pbt/member_?", ".member_?.partial", ".pbt.csv.*", ".best.partial"):
        script = f"from tests.cluster.members import *; train_until_renaming({name!r})"
        assert forked_python("-c", script, "train", *TUNED).returncode == -signal.SIGKILL
    assert population(*TUNED) == table_of(calm)
    for name in ("best", "member_0", "member_1", "member_2"):
        assert summary_of(Path("pbt", name))["weights_sha256"] == summary_of(calm / "pbt" / name)["weights_sha256"]
    assert len(list(Path("pbt/.replaced").iterdir())) == 2


def test_a_finished_population_is_left_alone_refuses_other_settings_and_goes_on_with_a_higher_budget():
    arguments = [*PAIR, "+env.kwargs.fate=1,2"]
    first = population(*arguments)
    before = contents_of(Path("pbt"))
    population(*arguments)
    with pytest.raises(ConfigError, match=r"(?s)algo\.gamma.*fate: choice\(1,2\) then.*population: 2 then, 3 now"):
        population(*PAIR, "+env.kwargs.fate=1,2,3", "algo.gamma=0.5", "hydra.sweeper.population=3")
    late_job = MemberJob(generation=0, until=128, total_steps=256, earlier_episodes={})
    assert late_job(Path("pbt/member_0").absolute(), pytest.fail) is None
    assert contents_of(Path("pbt")) == before
    raised = population(*arguments, "total_steps=384")
    assert (raised[:4], len(raised)) == (first, 6)
    assert summary_of(Path("pbt/best"))["steps"] >= 384


def test_a_population_ends_when_its_best_member_reaches_the_target():
    rows = population(*PAIR, "+env.kwargs.fate=1,2", "hydra.sweeper.interval=640", "total_steps=9e3", "target_return=8")
    assert len(rows) == 2
    assert "target_return" in summary_of(Path("pbt/best"))["reason"]


@pytest.mark.parametrize(("launcher", "fate"), [("basic", "nan"), ("submitit_local", "killed")])
def test_a_member_that_fails_is_replaced_and_does_not_win(launcher, fate):
    if launcher != "basic":
        pytest.importorskip("submitit")
    rows = population(*PAIR, f"+env.kwargs.fate=-1,{fate}", f"hydra/launcher={launcher}")
    (healthy,) = {row["member"] for row in rows if row["score"]}
    assert [row["parent"] for row in rows[2:]] == [healthy] * 2
    assert {row["env.kwargs.fate"] for row in rows if not row["score"]} == {fate}
    assert summary_of(Path("pbt/best"))["mean_return"] == -5


def test_a_killed_member_fails_alone_though_joblib_ends_all_of_its_jobs():
    pytest.importorskip("joblib")
    joblib = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]
    done = command("train", *PAIR, "total_steps=128", "+env.kwargs.fate=-1,killed", *joblib)
    assert done.returncode == 0, done.stderr
    assert {row["env.kwargs.fate"]: row["score"] for row in table_of(Path())} == {"-1": "-5.0", "killed": ""}


def test_when_every_member_fails_the_generation_is_kept_for_the_next_command():
    with pytest.raises(TrainingError, match="Every member failed in generation 0"):
        population(*PAIR, "+env.kwargs.fate=nan,inf")
    (generation,) = json.loads(Path("pbt/pbt.json").read_text())["generations"]
    assert [member["outcome"] for member in generation["members"]] == [None, None]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("algo.lr=0.1", "no setting to tune"),
        ("algo.lr=0.1,0.2 seed=0,1", "cannot change seed. Give it one value"),
        ("model=lstm,gru", "cannot change model"),
        ("algo.optimizer=adam,rmsprop", "algo.optimizer cannot change"),
        ("algo.gamma=interval(0.9,1.1)", "algo.gamma=1.1 is not allowed"),
        ("algo.lr=tag(log,interval(0,1))", "both above 0"),
        ("algo.lr=0.1,0.2 hydra.sweeper.population=1", "population=1 is not allowed"),
        ("algo.lr=0.1,0.2 total_steps=null", "Give total_steps"),
    ],
)
def test_a_population_that_cannot_work_is_refused_before_it_has_a_folder(arguments, said):
    with pytest.raises(ConfigError, match=re.escape(said)):
        population(*PBT, *arguments.split())
    assert not Path("pbt").exists()
