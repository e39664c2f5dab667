"""What the learner is given of a game: one row per decision, each with its own reward and memory."""

from collections import defaultdict
from functools import partial

import numpy as np
import pytest
import torch

import pipeline
from pipeline.algorithms.objective import Objective
from tests.games import worlds
from tests.games.worlds import Duel, Lopsided, Poisoned, Recall, Relay
from tests.learning.harness import FROZEN, Recorder, train
from tests.support.running import episodes_of, metrics_of

# One game, and one rollout of it per round, so that a batch's columns are its seats.
ONE_GAME = {"topology.envs_per_actor": 1, "algo.rollout": 5, "model.lstm": "[8]", "total_steps": 150, **FROZEN}
FIELDS = ("action", "reward", "first", "ended", "terminated", "value", "next_value")
GAMES = {
    "relay": (Relay, 3),
    "alternating": (Duel, 2),
    "uneven": (partial(Duel, "aaaaaaabab"), 2),
    "truncated": (partial(Duel, "abbab", truncates=True), 2),
}


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    runs = {}
    for name, (game, seats) in GAMES.items():
        settings, recorder = ONE_GAME | {"algo.batch_size": 5 * seats, "env.log_keys": "[seat]"}, Recorder()
        runs[name] = recorder, train(game, settings, [recorder], tmp_path_factory.mktemp("run"))
    return runs


def lives_of(recorder):
    """By seat, its finished episodes, each a list of rows."""
    lives, under_way = defaultdict(list), defaultdict(list)
    for batch in recorder.batches:
        for row, seat in batch.valid.nonzero().tolist():
            fields = {name: getattr(batch, name)[row, seat].item() for name in FIELDS}
            under_way[seat].append(fields | {"observation": batch.observations[0][row, seat].numpy()})
            if fields["ended"]:
                lives[seat].append(under_way.pop(seat))
    return lives


def test_agents_that_leave_and_join_have_only_their_own_steps(played):
    lives = lives_of(played["relay"][0])
    for seat, steps in enumerate([range(2), range(7), range(4, 7)]):
        assert len(lives[seat]) > 5
        for life in lives[seat]:
            assert [row["observation"][:2].tolist() for row in life] == [[seat, step] for step in steps]
            assert [row["reward"] - row["action"] for row in life] == [10 * (step + 1) for step in steps]
            assert [row["first"] for row in life] == [step == steps[0] for step in steps]
            assert life[-1]["terminated"] == (seat != 1)


def test_absent_agents_add_nothing_to_the_statistics(played):
    recorder, result = played["relay"]
    assert result.steps == sum(batch.valid.sum().item() for batch in recorder.batches)
    assert {(row["agent"], row["seat"], row["length"]) for row in episodes_of(result.run_dir)} == {
        ("0", "0", "2"),
        ("1", "1", "7"),
        ("2", "2", "3"),
    }
    logged = [float(row["return"]) for row in episodes_of(result.run_dir) if row["agent"] == "2"]
    assert logged == [sum(row["reward"] for row in life) for life in lives_of(recorder)[2]]
    assert any("info/seat" in row for row in metrics_of(result.run_dir))


@pytest.mark.parametrize("name", ["alternating", "uneven", "truncated"])
def test_a_game_that_ends_on_the_other_players_move_is_credited_to_the_last_own_one(played, name):
    order, lives = GAMES[name][0]().order, lives_of(played[name][0])
    for seat, player in enumerate("ab"):
        turns = [step for step, mover in enumerate(order) if mover == player]
        assert lives[seat]
        for life in lives[seat]:
            assert [row["observation"][1] for row in life] == turns
            bonuses = [row["reward"] - 10 * row["action"] for row in life]
            assert bonuses == [0] * (len(turns) - 1) + [1 if order[-1] == player else -1]


@pytest.mark.parametrize("name", GAMES)
def test_the_learner_sees_what_the_predictor_saw(played, name):
    recorder, _ = played[name]
    objective = Objective(recorder.model)
    for batch in recorder.batches:
        with torch.no_grad():
            log_probs, _, values, _ = objective.evaluate(batch)
        torch.testing.assert_close(log_probs[batch.valid], batch.log_prob[batch.valid])
        torch.testing.assert_close(values[batch.valid], batch.value[batch.valid])
        assert not batch.observations[0][~batch.valid].any()


@pytest.mark.parametrize("name", GAMES)
def test_each_agent_has_its_own_memory_and_bootstraps_from_its_next_decision(played, name):
    recorder, result = played[name]
    policy = pipeline.load_policy(result.run_dir)
    for life in (life for lives in lives_of(recorder).values() for life in lives[:3]):
        state, values = None, []
        for row in life:
            _, value, state = policy.act(row["observation"], state)
            values.append(value)
        np.testing.assert_allclose([row["value"] for row in life], values, atol=1e-5)
        np.testing.assert_allclose([row["next_value"] for row in life[:-1]], values[1:], atol=1e-5)


def test_a_truncated_agent_bootstraps_from_its_final_observation(played):
    recorder, result = played["truncated"]
    policy, lives = pipeline.load_policy(result.run_dir), lives_of(recorder)
    for ours, last_mover in zip(lives[0][:3], lives[1], strict=False):
        state = None
        for row in ours:
            state = policy.act(row["observation"], state).state
        final = [0, 5, last_mover[-1]["observation"][2] / 2 + last_mover[-1]["action"] / 10]
        assert not ours[-1]["terminated"]
        assert ours[-1]["next_value"] == pytest.approx(policy.act(final, state).value, abs=1e-5)


def test_agents_learn_to_recall_their_own_cues():
    settings = {"model.lstm": "[16]", "algo.lr": 0.01, "algo.batch_size": 128, "total_steps": 30_000}
    assert train(Recall, settings | {"target_return": 0.9}).status == "stopped"


def test_agents_with_different_spaces_cannot_share_a_policy():
    with pytest.raises(
        pipeline.EnvError, match=r"action_space of early is Discrete\(4\) and that of late is Discrete\(9\)"
    ):
        train(Lopsided, {"env.roles": "shared"})


def test_a_nan_names_the_environment_the_step_and_the_agent():
    with pytest.raises(
        pipeline.EnvError, match=r"Environment 0 \(Poisoned\), step 5 .*for late, observation\[0\] is nan"
    ):
        train(Poisoned)


@pytest.mark.parametrize(
    ("game", "expected"),
    [
        (worlds.Lingering, {(0, 2), (1, 7), (2, 3)}),
        (worlds.Abrupt, {(0, 2), (1, 2)}),
        (worlds.Tutorial, {(0, 2), (1, 2)}),
    ],
)
def test_games_that_cut_corners_give_whole_episodes(game, expected):
    rows = episodes_of(train(game, {"topology.envs_per_actor": 1, "total_steps": 100}).run_dir)
    assert {(int(row["agent"]), int(row["length"])) for row in rows} == expected
    if game is not worlds.Lingering:
        assert {(row["agent"], float(row["return"]) % 10) for row in rows} == {("0", 9), ("1", 1)}
    if game is worlds.Tutorial:
        assert {float(row["return"]) for row in rows} == {-1, 1}
