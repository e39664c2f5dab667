"""A replay buffer's files."""

from pathlib import Path

import pytest
import torch

from pipeline import ConfigError
from pipeline.algorithms.saved_state import from_tensors, to_tensors
from pipeline.replay import pieces
from tests.learning.harness import one_thread, train  # noqa: F401
from tests.replay.collecting import everything_in, rounds_of, source_for, stacked_film
from tests.support.probes import Counter
from tests.support.running import OnStep

FOLDER = Path("replay")
PRIORITIZED = {"priority_exponent": 0.9, "n_step": 3, "replay_ratio": 2.0}


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(pieces, "_PIECE_BYTES", 2000)


def opened(env, state=None, **algo):
    source = source_for(env, **PRIORITIZED | algo)
    source.open(FOLDER, state and from_tensors(to_tensors(state)))
    return source


def train_on(source, rounds):
    samples = []
    for batch in rounds:
        source.add(batch)
        while sample := source.take():
            source.prioritize(sample.returns[0].numpy())
            source.release()
            samples.append(sample)
    return samples


@pytest.mark.parametrize("env", [Counter, stacked_film])
def test_a_buffer_that_is_loaded_gives_the_same_samples_though_the_first_went_on(env):
    rounds = rounds_of(env, {"total_steps": 900, "model.conv_features": 4})
    source = opened(env, replay_size=150)
    train_on(source, rounds[:15])
    state = source.save(is_resumable=True)
    expected = train_on(source, rounds[15:])
    found = train_on(opened(env, state, replay_size=150), rounds[15:])
    assert len(found) == len(expected) > 20
    for ours, theirs in zip(found, expected, strict=True):
        assert all(map(torch.equal, ours.tensors(), theirs.tensors()))


def test_pieces_are_written_as_it_fills_and_deleted_once_nothing_needs_them():
    source = opened(Counter, replay_size=100)
    counts = []
    for batch in rounds_of(Counter, {"total_steps": 1200}):
        source.add(batch)
        counts.append(len(list(FOLDER.iterdir())) if FOLDER.exists() else 0)
    assert 0 < counts[-1] <= max(counts) <= 4


@pytest.mark.parametrize("damage", ["flip", "cut", "delete"])
def test_a_damaged_piece_costs_only_itself(damage, caplog):
    source = opened(Counter)
    train_on(source, rounds_of(Counter))
    state = source.save(is_resumable=True)
    path = sorted(FOLDER.iterdir())[2]
    content = path.read_bytes()
    path.unlink()
    if damage != "delete":
        path.write_bytes(content[:-50] if damage == "cut" else content[:-1] + bytes([content[-1] ^ 1]))

    whole, rest = everything_in(source), everything_in(opened(Counter, state))
    first, count, _ = state["pieces"][2]
    kept = [*range(first), *range(first + count, source.buffer.steps)]
    assert torch.equal(rest.observations[0][0], whole.observations[0][0, kept])
    # No target reaches over the gap: each is still of its own episode, and as many steps on as its discount says.
    present, following = rest.observations[0][:, rest.discounts[0] > 0]
    assert torch.equal(following[:, :2], present[:, :2])
    assert torch.equal(0.5 ** (following - present)[:, 2], rest.discounts[rest.discounts > 0])
    assert f"1 of the {len(state['pieces'])} pieces" in caplog.text and path.name in caplog.text


def test_a_folder_that_cannot_be_written_costs_only_the_resume(caplog):
    FOLDER.write_text("in the way")
    source = opened(Counter)
    assert train_on(source, rounds_of(Counter))
    assert opened(Counter, source.save(is_resumable=True)).buffer.steps == 0
    assert caplog.text.count("Replay is not saved") == 1


def test_a_newer_format_is_refused():
    with pytest.raises(ConfigError, match="has format 2"):
        opened(Counter, opened(Counter).save(is_resumable=True) | {"format": 2})


@pytest.mark.parametrize("loses_the_folder", [False, True])
def test_a_run_resumes_with_its_replay_or_fills_it_again(loses_the_folder):
    settings = {"algo": "r2d2", "algo.replay_start": 200, "algo.replay_ratio": 2}
    first = train(Counter, settings)
    if loses_the_folder:
        Path("run/replay").rename("elsewhere")
    sizes = OnStep(lambda callback: callback.locals["losses"].get("replay_steps"))
    second = train(Counter, settings | {"total_steps": 1000}, [sizes])
    assert sizes.seen[-1] == second.steps - first.steps * loses_the_folder
    assert (None in sizes.seen) == loses_the_folder
