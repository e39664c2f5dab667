import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import pipeline
from pipeline import ConfigError, EnvError
from pipeline.runs.checkpoints import weights_sha256
from tests.learning.harness import FROZEN, Recorder, one_thread, train  # noqa: F401
from tests.models.builders import MIXED_ACTIONS, MIXED_OBSERVATIONS
from tests.support.probes import Counter, OneLegalAction, Random, floats

START = floats(0, 0, 0)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    run = Recorder()
    run.result = train(Counter, FROZEN | {"model.lstm": "[8]"}, [run], tmp_path_factory.mktemp("run"))
    return run


@pytest.fixture
def policy(run):
    return pipeline.load_policy(run.result.run_dir)


def test_the_model_is_the_one_that_the_summary_names(run, policy):
    assert isinstance(policy.model, torch.nn.Module)
    assert weights_sha256(policy.model.state_dict()) == run.result.weights_sha256


def test_acting_with_the_last_state_gives_the_predictors_values(run, policy):
    batch, state = run.batches[0], None
    for sequence, row in batch.valid.T.nonzero().tolist():
        out = policy.act(batch.observations[0][row, sequence].numpy(), None if batch.first[row, sequence] else state)
        state = out.state
        assert out.value == pytest.approx(batch.value[row, sequence].item(), abs=2e-6)


def test_a_state_can_be_used_again(policy):
    state = policy.act(START).state
    values = [policy.act(START, state).value for _ in range(2)]
    assert values[0] == values[1]


def test_acting_is_greedy_unless_asked_to_sample(policy):
    policy.seed(0)
    assert len({policy.act(START).action for _ in range(60)}) == 1
    assert {policy.act(START, sample=True).action for _ in range(60)} == {0, 1, 2}


def test_a_seed_makes_samples_repeat(policy):
    def samples(seed):
        policy.seed(seed)
        return [policy.act(START, sample=True).action for _ in range(30)]

    assert samples(1) == samples(1) != samples(2)


@pytest.mark.parametrize("sample", [False, True])
def test_a_mask_given_as_an_argument_is_obeyed(policy, sample):
    assert [policy.act(START, sample=sample, action_mask=mask).action for mask in np.eye(3)] == [0, 1, 2]


def test_a_mask_in_the_observation_is_obeyed():
    policy = pipeline.load_policy(train(OneLegalAction).run_dir)
    assert [policy.act({"action_mask": mask}).action for mask in np.eye(5, dtype=np.int8)] == [-2, -1, 0, 1, 2]


def test_a_plain_list_and_a_reward_are_accepted(policy):
    assert policy.act([1, 2, 3], reward=5.0).value == policy.act(floats(1, 2, 3)).value


def test_nested_observations_give_actions_in_the_nested_space():
    result = train(lambda: Random(MIXED_OBSERVATIONS, MIXED_ACTIONS), {"total_steps": 1, "model.conv_features": 8})
    policy = pipeline.load_policy(result.run_dir)
    assert all(
        policy.act(MIXED_OBSERVATIONS.sample(), sample=sample).action in MIXED_ACTIONS for sample in (False, True)
    )


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"observation": np.zeros((1, 3))}, EnvError, r"shape \(1, 3\)"),
        ({"observation": floats(0, np.nan, 0)}, EnvError, "nan"),
        ({"observation": START, "action_mask": [0, 0, 0]}, EnvError, "all false"),
        ({"observation": START, "state": np.zeros(3)}, ConfigError, "state has shape"),
    ],
)
def test_bad_arguments_are_refused_by_name(policy, arguments, error, message):
    with pytest.raises(error, match=message):
        policy.act(**arguments)


def test_a_checkpoint_needs_nothing_else_from_its_folder(run, policy):
    shutil.copy(next((run.result.run_dir / "checkpoints").iterdir()), "alone.safetensors")
    assert pipeline.load_policy("alone.safetensors").act(START).value == policy.act(START).value


def test_a_checkpoint_is_chosen_by_its_steps():
    class Saver(Recorder):
        def _on_step(self):
            self.agent.save(f"run/checkpoints/rl_model_{self.num_time_steps}_steps.safetensors")
            digests[self.num_time_steps] = weights_sha256(self.model.state_dict())

    digests = {}
    train(Counter, {"total_steps": 120}, [Saver()])
    for which, steps in [("last", max(digests)), (min(digests), min(digests))]:
        assert weights_sha256(pipeline.load_policy("run", checkpoint=which).model.state_dict()) == digests[steps]


def test_a_checkpoint_that_is_not_there_is_refused_with_those_that_are(run):
    with pytest.raises(ConfigError, match=f"no checkpoint 7.*{run.result.steps}"):
        pipeline.load_policy(run.result.run_dir, checkpoint=7)


def test_loading_does_not_open_the_folders_pickle(run):
    class LeavesAMark:
        def __reduce__(self):
            return Path.touch, (Path("mark"),)

    shutil.copytree(run.result.run_dir, "copy")
    Path("copy/environment.pkl").write_bytes(pickle.dumps(LeavesAMark()))
    pipeline.load_policy("copy").act(START)
    assert not Path("mark").exists()


def test_loading_leaves_the_callers_random_numbers_alone(run):
    before = torch.get_rng_state()
    pipeline.load_policy(run.result.run_dir).act(START, sample=True)
    assert torch.equal(torch.get_rng_state(), before)


@pytest.mark.gpu
def test_a_policy_on_a_gpu_acts_as_on_a_cpu(run, policy):
    on_gpu = pipeline.load_policy(run.result.run_dir, device="cuda").act(floats(1, 2, 3))
    np.testing.assert_allclose(on_gpu.state, policy.act(floats(1, 2, 3)).state, atol=1e-4)
