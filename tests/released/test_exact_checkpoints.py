"""A deterministic run that a release stopped inside its episodes goes on as it did under that release."""

import numpy as np
import pytest
from safetensors.numpy import load_file

import pipeline
from tests.released.make import EXACT, RESUME, untimed_episodes
from tests.support.running import summary_of

CARRY = "resume/agents/carry/"
# A game's checkpoint holds these fields as raw bytes, so their names and dtypes are part of its format.
CARRY_DTYPES = {
    "open_observation0": "float32",
    "open_mask": "bool",
    "open_noise": "float32",
    "open_valid": "bool",
    "open_first": "bool",
    "open_episode": "int64",
    "open_action": "float32",
    "open_log_prob": "float32",
    "open_value": "float32",
    "open_version": "int64",
    "open_reward": "float32",
    "open_terminated": "bool",
    "open_ended": "bool",
    "open_next_value": "float32",
    "open_episode_return": "float64",
    "open_episode_length": "int64",
    "open_episode_log": "S64",
    "open_taken_in": "int64",
    "state_before": "float32",
    "total": "float64",
    "length": "int64",
    "decisions": "int64",
    "player": "int64",
    "begun": "bool",
    "game": "int64",
    "began_in": "int64",
    "steps": "int64",
    "checksum": "int64",
}


def tensors_of(path):
    """Return a checkpoint's tensors by name, with a game's raw bytes read as the values that they stand for."""
    tensors = load_file(path)
    for field, dtype in CARRY_DTYPES.items():
        if CARRY + field in tensors:
            tensors[CARRY + field] = tensors[CARRY + field].view(dtype)
    return tensors


def last_tensors_of(run_dir):
    return tensors_of(run_dir / f"checkpoints/rl_model_{summary_of(run_dir)['steps']}_steps.safetensors")


@pytest.mark.parametrize("name", EXACT)
def test_the_stored_run_stopped_inside_an_episode_with_a_memory_of_it(release, name):
    tensors = last_tensors_of(release / name)
    playing = tensors["resume/agents/lengths"] > 0
    assert tensors["resume/agents/state"][playing].any()


def test_the_stored_lstm_run_holds_a_curriculum_call(release):
    assert b"pay" in last_tensors_of(release / "exact_lstm")["resume/calls"].tobytes()


def test_the_stored_parallel_game_holds_every_carried_field(release):
    names = last_tensors_of(release / "exact_parallel_game")
    assert {name.removeprefix(CARRY) for name in names if name.startswith(CARRY)} == set(CARRY_DTYPES)


@pytest.mark.parametrize("name", EXACT)
def test_a_resume_gives_the_episodes_and_the_checkpoint_that_it_gave_then(release, stored, name):
    folder, facts = stored(name)
    pipeline.train(None, [*facts["overrides"], RESUME], run_dir=folder)
    assert untimed_episodes(folder) == facts["episodes"]

    now = last_tensors_of(folder)
    then = tensors_of(release / f"{name}.resumed.safetensors")
    then.pop("resume/calls", None)  # a pickle's bytes may differ, and the episodes' returns show the call
    assert sorted(set(then) - set(now)) == []
    for key, expected in then.items():
        if expected.dtype.kind == "f":  # the last bits differ between CPUs
            np.testing.assert_allclose(now[key], expected, rtol=1e-3, atol=1e-4, err_msg=key, strict=True)
        else:
            np.testing.assert_array_equal(now[key], expected, err_msg=key, strict=True)
