"""What replay gives back is what the environments did, worked out again from their rules."""

from collections import Counter as Tally

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline import ConfigError
from pipeline.envs.frame_stacks import find_stack_axes
from pipeline.processes.memory import usable_memory
from pipeline.replay.priorities import SumTree
from pipeline.replay.sample import n_step_returns
from tests.learning.harness import one_thread, train  # noqa: F401
from tests.replay.collecting import everything_in, filled, frame_of, rounds_of, source_for, stacked_film, stacked_last
from tests.support.probes import LAYOUTS, Constant, Counter, OneLegalAction, laid_out


def steps_in(rounds):
    """The action of each (environment, episode, step) of a `Counter`."""
    return {
        tuple(seen): action
        for batch in rounds
        for seen, action in zip(
            batch.observations[0][batch.valid].int().tolist(), batch.action[batch.valid][:, 0].tolist(), strict=True
        )
    }


def expected_target(taken, env, episode, step, n):
    """The return and the discount of up to n steps, and the step that they lead to."""
    total, discount = 0.0, 1.0
    last = min(step + n, Counter.length(env, episode))
    while step < last and (env, episode, step) in taken:
        total += discount * Counter.reward(env, episode, step, taken[env, episode, step])
        discount *= 0.5
        step += 1
    terminated = step == Counter.length(env, episode) and Counter.flags(episode)[0]
    return total, 0.0 if terminated else discount, step


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("n", [1, 3])
def test_each_step_is_kept_once_with_its_n_step_target(layout, n):
    rounds = rounds_of(laid_out(layout, Counter))
    taken = steps_in(rounds)
    sample = everything_in(filled(Counter, rounds, n_step=n))
    present, following = sample.observations[0].int().tolist()
    assert sorted(map(tuple, present)) == sorted(taken)
    for place, (env, episode, step) in enumerate(present):
        total, discount, reached = expected_target(taken, env, episode, step, n)
        assert (sample.returns[0, place], sample.discounts[0, place]) == (total, discount)
        assert sample.action[0, place] == taken[env, episode, step]
        if discount:  # a truncation's is the final observation, in every layout
            assert following[place] == [env, episode, reached]


@pytest.mark.parametrize("layout", ["single", "SAME_STEP"])
def test_sequences_run_on_through_rollouts_from_their_stored_states(layout):
    rounds = rounds_of(laid_out(layout, Counter), {"model.lstm": "[2]"})
    taken = steps_in(rounds)
    sample = everything_in(filled(Counter, rounds, n_step=2, burn_in=5))
    assert torch.equal(sample.state, torch.cat([batch.initial_state for batch in rounds]))
    seen = sample.trained(sample.observations[0]).int()
    following = sample.following(sample.observations[0][5:]).int()
    for row, column in sample.valid.nonzero().tolist():
        env, episode, step = seen[row, column].tolist()
        total, discount, reached = expected_target(taken, env, episode, step, min(2, len(seen) - row))
        assert (sample.returns[row, column], sample.discounts[row, column]) == (total, discount)
        assert not discount or following[row, column].tolist() == [env, episode, reached]
        assert sample.trained(sample.first)[row, column] == (step == 0)
    # The row before a reset is lost in the LSTM's fast pass, so no target may need it.
    is_spare = sample.first[6:]
    assert not sample.valid[is_spare].any()
    bootstraps = sample.valid & (sample.discounts > 0)
    assert not torch.cat([is_spare, is_spare[:1] & False]).gather(0, sample.next_rows)[bootstraps].any()


@pytest.mark.parametrize(("layout", "length"), [("single", 7), ("SAME_STEP", 8)])
def test_no_step_is_always_left_out_where_episodes_keep_time_with_rollouts(layout, length):
    class Timed(Counter):
        LENGTHS = (length,)

    sample = everything_in(filled(Counter, rounds_of(laid_out(layout, Timed), {"model.lstm": "[2]"}), burn_in=4))
    counts = Tally(sample.trained(sample.observations[0])[sample.valid][:, 2].tolist())
    assert sorted(counts) == list(range(length))
    assert min(counts.values()) > max(counts.values()) / 3


@pytest.mark.parametrize("truncates", [False, True])
def test_in_a_game_a_target_is_that_of_the_agents_next_decision_or_final_observation(truncates):
    worlds = pytest.importorskip("tests.games.worlds")
    rounds = rounds_of(lambda: worlds.Duel("aaaaaaabab", truncates), {"topology.envs_per_actor": 2})
    sample = everything_in(filled(worlds.Duel, rounds))
    assert sample.valid.sum() == sum(batch.valid.sum() for batch in rounds)
    next_turn = {(0, step): step + 1 for step in range(6)} | {(0, 6): 8, (1, 7): 9, (0, 8): 10, (1, 9): 10}
    for present, following, discount in zip(*sample.observations[0][..., :2].tolist(), *sample.discounts, strict=True):
        reached = next_turn[tuple(present)]
        assert discount == (0.5 if truncates or reached < 10 else 0)
        assert not discount or following == [present[0], reached]


def test_a_restarted_actors_new_episodes_do_not_continue_the_open_ones():
    rounds = rounds_of(lambda: Constant(length=1000), {"total_steps": 32})
    sample = everything_in(filled(Constant, [rounds[0], rounds[0]], n_step=20))
    assert sample.returns.max() == sum(0.5**step for step in range(8))
    assert sample.discounts.min() == 0.5**8


def test_a_truncation_bootstraps_with_the_mask_in_its_final_observation():
    class Cut(OneLegalAction):
        def judge(self, action):
            return 0.0, False, self.steps == 3

    sample = everything_in(filled(Cut, rounds_of(Cut)))
    assert torch.equal(sample.mask, sample.observations[0].bool())


def test_only_the_newest_steps_are_kept():
    rounds = rounds_of(Counter)
    source = filled(Counter, rounds, replay_size=200)
    kept = {tuple(seen) for seen in everything_in(source).observations[0][0].int().tolist()}
    assert any(kept == steps_in(rounds[start:]).keys() for start in range(1, len(rounds)))
    assert 150 < len(kept) == source.buffer.steps <= 200


@pytest.mark.parametrize(("env", "axis"), [(stacked_film, 0), (stacked_last, 2)])
@pytest.mark.parametrize("size", [100, 10_000])
def test_stacked_frames_come_back_whole(env, axis, size):
    rounds = rounds_of(env, {"model.conv_features": 4})
    source = filled(env, rounds, replay_size=size)
    assert source.buffer.layout.stack_axes == {0: axis}
    sample = everything_in(source)
    assert sample.observations[0].dtype == torch.uint8
    present, following = np.moveaxis(sample.observations[0].numpy(), axis + 2, 2)
    for stack in [*present, *following[sample.discounts[0].numpy() > 0]]:
        env_index, episode, step = stack[-1, 0, :3].tolist()
        np.testing.assert_equal(stack, [frame_of(env_index, episode, max(0, step - age)) for age in (3, 2, 1, 0)])


def test_stacked_frames_take_little_more_than_one_frame_for_each_step():
    layout = source_for(stacked_film, rollout=32, replay_size=100_000).buffer.layout
    assert layout.size_in_bytes() / 100_000 < 1.5 * 16 * 16


def test_a_picture_with_colours_is_no_stack():
    random = np.random.default_rng(0)
    space = Dict(first=Box(0, 255, (3, 16, 16), np.uint8), last=Box(0, 255, (16, 16, 3), np.uint8))
    seen = {"first": random.integers(256, size=(3, 16, 16)), "last": np.zeros((16, 16, 3))}
    assert find_stack_axes(space, seen) == ()


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(1, 9), st.integers(2, 8))
def test_n_step_returns_are_those_of_a_plain_loop(seed, n, rows):
    random = np.random.default_rng(seed)
    rewards, valid = random.normal(size=(rows, 3)).astype(np.float32), random.random((rows, 3)) < 0.8
    terminated = valid & ~np.roll(valid, -1, 0) & (random.random((rows, 3)) < 0.5)
    found = n_step_returns(rewards, valid, terminated, 0.9, n, rows - 1)
    for start, column in zip(*valid[:-1].nonzero(), strict=True):
        total, discount, row = 0.0, 1.0, start
        while row < min(start + n, rows - 1) and valid[row, column]:
            total += discount * rewards[row, column]
            discount *= 0.0 if terminated[row, column] else 0.9
            row += 1
        assert [each[start, column] for each in found] == pytest.approx([total, discount, row], abs=1e-5)


@pytest.mark.parametrize("capacity", [5, 33, 5000])
def test_positions_are_drawn_in_proportion_to_their_priorities(capacity):
    tree, positions = SumTree(capacity), np.array([0, 2, capacity - 1])
    tree.set(np.arange(capacity), 9.0)
    tree.set(np.arange(capacity), 0.0)
    tree.set(positions, np.array([1.0, 2.0, 5.0]))
    drawn, counts = np.unique(tree.sample(40_000, np.random.default_rng(0)), return_counts=True)
    np.testing.assert_equal(drawn, positions)
    np.testing.assert_allclose(counts / 40_000, [1 / 8, 2 / 8, 5 / 8], atol=0.01)


def test_importance_weights_undo_the_priorities():
    rounds = rounds_of(Counter, {"total_steps": 1})
    source = filled(Counter, rounds, priority_exponent=1.0, importance_exponent=1.0, replay_ratio=1e9, batch_size=4096)
    source.prioritize(1 + 3 * source.take().observations[0][0, :, 0].numpy())
    sample = source.take()
    envs = sample.observations[0][0, :, 0].long()
    steps = rounds[0].valid.sum(0)
    assert (envs == 3).sum() > 4 * (envs == 0).sum()
    shares = torch.bincount(envs, sample.weights[0]) / sample.weights.sum()
    torch.testing.assert_close(shares, steps / steps.sum(), atol=0.04, rtol=0)


def test_a_buffer_that_does_not_fit_is_refused_with_a_size_that_does(monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "64")
    with pytest.raises(
        ConfigError, match=r"needs [\d.,]+ GiB. The job has 0.1 GiB .* algo.replay_size=\d+ or"
    ) as refusal:
        train(Counter, {"algo": "r2d2", "algo.replay_size": "1e12"})
    size = int(str(refusal.value).rpartition("replay_size=")[2].split()[0])
    assert train(Counter, {"algo": "r2d2", "algo.replay_size": size, "total_steps": 1}).status == "finished"
    with pytest.raises(ConfigError, match="needs"):
        train(Counter, {"algo": "r2d2", "algo.replay_size": size * 11 // 10}, run_dir="larger")


@pytest.mark.parametrize(
    ("membership", "file"), [("0::/job/step", "job/memory.max"), ("4:memory:/job", "memory/job/memory.limit_in_bytes")]
)
def test_the_jobs_memory_is_its_cgroups(tmp_path, membership, file):
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text("12345678\n")
    (tmp_path / "memory.max").write_text("max\n")
    (tmp_path / "own").write_text(membership)
    assert usable_memory(tmp_path, tmp_path / "own") == 12345678
