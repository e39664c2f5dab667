import json
import shutil
import statistics

import pytest

import pipeline
from pipeline import ConfigError
from pipeline.cli import eval as eval_command
from tests.support.running import OnStep, command, contents_of, summary_of, train_inline
from tests.support.toys import LENGTH, OneLegal, Paid, vectorised


@pytest.fixture(scope="module")
def run_dir(tmp_path_factory):
    """Of `Telltale`, whose returns show the level, the seed and the actions."""
    overrides = ["env=gym", "env.factory=tests.support.toys:Telltale", "algo.lr=0.01", "algo.lr_final_scale=1"]
    early = OnStep(lambda c: c.n_calls == 1 and c.agent.save(c.agent.run_dir / "early.safetensors"))
    return train_inline(None, *overrides, callbacks=[early], run_dir=tmp_path_factory.mktemp("run")).run_dir


@pytest.fixture
def evaluate(capsys):
    def scores(*arguments):
        capsys.readouterr()
        eval_command.main([*map(str, arguments), "--json"])
        return json.loads(capsys.readouterr().out)

    return scores


def test_the_json_has_the_documented_fields(evaluate, run_dir):
    scores = evaluate(run_dir, "--episodes", 3)
    returns = scores["returns"]
    assert scores == {
        "run": str(run_dir),
        "steps": summary_of(run_dir)["steps"],
        "episodes": 3,
        "mean_return": pytest.approx(statistics.fmean(returns)),
        "std_return": pytest.approx(statistics.pstdev(returns)),
        "returns": returns,
        "lengths": [LENGTH] * 3,
    }


def test_the_command_prints_only_the_json_and_the_same_as_in_this_process(evaluate, run_dir):
    assert json.loads(command("eval", run_dir, "--json").stdout) == evaluate(run_dir)


def test_without_json_it_prints_the_mean(evaluate, run_dir, capsys):
    mean = evaluate(run_dir)["mean_return"]
    eval_command.main([str(run_dir)])
    assert f"{mean:,.2f}" in capsys.readouterr().out


@pytest.mark.parametrize("flags", [[], ["--sample"]])
def test_a_greedy_score_says_how_to_act_as_in_training(run_dir, capsys, flags):
    eval_command.main([str(run_dir), *flags])
    assert ("Add --sample" in capsys.readouterr().out) == (not flags)


def test_episode_i_uses_seed_s_plus_i(evaluate, run_dir):
    assert [score // 1000 for score in evaluate(run_dir, "--seed", 40, "--episodes", 3)["returns"]] == [40, 41, 42]


def test_it_is_greedy_by_default(evaluate, run_dir):
    assert len({score % 1000 for score in evaluate(run_dir)["returns"]}) == 1


def test_sample_varies_the_actions(evaluate, run_dir):
    assert len({score % 1000 for score in evaluate(run_dir, "--sample")["returns"]}) > 1


def test_a_sampled_episode_depends_only_on_its_seed(evaluate, run_dir):
    third = evaluate(run_dir, "--sample", "--seed", 7, "--episodes", 3)["returns"][2:]
    assert evaluate(run_dir, "--sample", "--seed", 9, "--episodes", 1)["returns"] == third


@pytest.mark.parametrize("plus", ["", "+"])
def test_an_override_reaches_the_environment(evaluate, run_dir, plus):
    assert evaluate(run_dir, "--episodes", 1, f"{plus}env.kwargs.level=3")["mean_return"] // 1e6 == 3


def test_checkpoint_picks_one_by_its_steps(evaluate, run_dir, tmp_path):
    copy = shutil.copytree(run_dir, tmp_path / "copy")
    shutil.copy(copy / "early.safetensors", copy / "checkpoints" / "rl_model_9_steps.safetensors")
    early = evaluate(copy / "early.safetensors", "--sample") | {"run": str(copy)}
    assert evaluate(copy, "--checkpoint", 9, "--sample") == early != evaluate(copy, "--sample")


def test_it_changes_nothing_in_the_run_folder(evaluate, run_dir):
    before = contents_of(run_dir)
    evaluate(run_dir)
    assert contents_of(run_dir) == before


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("--checkpoint 12345", "no checkpoint 12345"),
        ("--checkpoint best", "no checkpoint best"),
        ("model.hidden=[3]", "model.hidden"),
        ("env.kwargs.levl=1", "Did you mean level"),
        ("env.id=CartPole-v1", "observation space"),
    ],
)
def test_a_bad_argument_is_refused_by_name(evaluate, run_dir, arguments, said):
    with pytest.raises(ConfigError, match=said):
        evaluate(run_dir, *arguments.split())


def test_a_folder_that_is_no_run_is_refused(evaluate, tmp_path):
    with pytest.raises(ConfigError, match="no checkpoints"):
        evaluate(tmp_path)


def test_a_sweeps_folder_stands_for_its_runs(evaluate, run_dir, tmp_path):
    job = shutil.copytree(run_dir, tmp_path / "seed=0")
    assert evaluate(tmp_path) == evaluate(job)
    with pytest.raises(ConfigError, match=r"one run, such as .*/seed=0$"):
        pipeline.load_policy(tmp_path)


def test_a_run_trained_from_a_lambda_is_evaluated_with_its_wrappers(evaluate):
    result = train_inline(lambda: Paid(pay=3), "env.wrappers=[{_target_: tests.support.toys.Affine, times: 2}]")
    assert evaluate(result.run_dir)["mean_return"] == 3 * 2 * LENGTH


@pytest.mark.parametrize("vector", [False, True], ids=["single", "vector"])
@pytest.mark.parametrize("source", ["observation", "info", "method"])
def test_it_obeys_action_masks(evaluate, source, vector):
    def make():
        return OneLegal(source, 50)  # it raises at an illegal action

    result = train_inline(vectorised(make, "SameStep") if vector else make, "total_steps=1")
    assert min(evaluate(result.run_dir, "--sample")["lengths"]) >= 3


def test_an_endless_episode_is_cut_off(evaluate):
    result = train_inline(lambda: Paid(length=-1), "total_steps=1")
    assert evaluate(result.run_dir, "--episodes", 1, "--max-steps", 20)["lengths"] == [20]


def test_it_plays_the_atari_presets_vector_environment(evaluate):
    pytest.importorskip("ale_py")
    result = train_inline(None, "env=atari", "total_steps=1", "topology.envs_per_actor=1")
    assert evaluate(result.run_dir, "--episodes", 2, "--max-steps", 10)["lengths"] == [10, 10]


def test_the_function_scores_as_the_command_does(evaluate, run_dir):
    policy = pipeline.load_policy(run_dir)
    scores = pipeline.evaluate(policy, episodes=3, sample=True, seed=5)
    assert scores.items() < evaluate(run_dir, "--episodes=3", "--sample", "--seed=5").items()
    with pytest.raises(ConfigError, match="episodes"):
        pipeline.evaluate(policy, episodes=0)


def test_the_function_needs_the_environment_of_a_policy_that_a_function_trained():
    policy = pipeline.new_policy(lambda: Paid(pay=3))
    with pytest.raises(ConfigError, match=r"evaluate\(policy, make_env\)"):
        pipeline.evaluate(policy)
    with pytest.raises(ConfigError, match="give an id or a function"):
        pipeline.evaluate(policy, Paid(pay=2))
    assert pipeline.evaluate(policy, lambda: Paid(pay=2))["mean_return"] == 2 * LENGTH
