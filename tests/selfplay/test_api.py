"""The routes, with a real client against a live run."""

import dataclasses
import json
import socket
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
import requests
from gymnasium.spaces import Discrete

import pipeline
from pipeline import ConfigError
from pipeline.selfplay import SampleStrategyFactory
from pipeline.selfplay.addresses import TOKEN_VARIABLE, token_for
from tests.selfplay.client import call
from tests.selfplay.duels import Oldest, always, games_of, running, selfplay, standings_in, train, write_changed
from tests.support.running import eventually, summary_of

FIRST, LEARNER = "opponent_0_steps", "training_agent"
TOKEN = "sixteen-letters-or-more"
JSON = {"Content-Type": "application/json"}


@pytest.fixture(scope="module")
def live(tmp_path_factory):
    """The API comes first in its list here, and second in the other tests'."""
    home = tmp_path_factory.mktemp("live")
    pool = home / "run/selfplay"
    with running(home / "run", "callbacks=[selfplay_api,selfplay]", *selfplay(save_freq=0)) as (address, leash):
        first = next(pool.glob("opponents/*"))
        write_changed(first, pool / "champion.safetensors", model=always(2))
        write_changed(first, pool / "spaces", action_space=lambda _: Discrete(4))
        write_changed(first, pool / "shapes", model=lambda model: dict(list(model.items())[1:]))
        write_changed(first, pool / "relu", config=lambda config: with_model(config, activation="relu"))
        write_changed(first, pool / "encoder", config=lambda config: with_model(config, encoder={"_target_": "a.B"}))
        write_changed(first, home / "outside.safetensors")
        (pool / "junk").write_text("junk")
        (pool / "link").symlink_to(home / "outside.safetensors")
        (pool / "door").symlink_to(home)
        (pool / "loop").symlink_to(pool / "loop")
        yield SimpleNamespace(address=address, leash=leash, pool=pool, home=home)
    assert summary_of(home / "run")["status"] == "stopped"


def with_model(config, **changes):
    return dataclasses.replace(config, model=dataclasses.replace(config.model, **changes))


def guest(name="guest", path="champion.safetensors"):
    return {"opponent_id": name, "opponent_info": {"opponent_path": path, "opponent_type": "champion"}}


def battle(winners, losers):
    return {"battle_info": {"winner_ids": winners, "loser_ids": losers}}


def players(live):
    ratings = call(live.address, "get_ratings").json()
    return {player["opponent_id"]: player for player in (ratings["learner"], *ratings["opponents"])}


def test_it_listens_on_loopback_and_gives_opponents_that_load(live):
    assert urlsplit(live.address).hostname == "127.0.0.1"
    opponent = call(live.address, "get_opponent").json()
    assert set(opponent) == {"opponent_id", "opponent_path", "opponent_type"}
    assert pipeline.load_policy(opponent["opponent_path"]).action_space == Discrete(3)


def test_an_added_opponent_is_drawn_played_and_rated(live):
    assert call(live.address, "set_sample_strategy", {"sample_strategy": "LastOpponent"}).json() == {"success": True}
    assert call(live.address, "add_opponent", guest("played", str(live.pool / "champion.safetensors"))).json()[
        "success"
    ]
    drawn = call(live.address, "get_opponent").json()
    assert (drawn["opponent_id"], drawn["opponent_type"]) == ("played", "champion")
    assert eventually(lambda: games_of(players(live)["played"]) > 20)
    played = players(live)["played"]
    assert played["losses"] == 0 and played["mu"] != 25 and played["number"] in live.leash.opponents


def test_reported_battles_change_tallies_and_ratings(live):
    SampleStrategyFactory.register_sample_strategy("Oldest", Oldest)  # so that the run itself plays neither
    assert call(live.address, "set_sample_strategy", {"sample_strategy": "Oldest"}).ok
    for name in ("a", "b"):
        call(live.address, "add_opponent", guest(name))
    for result in (battle(["a"], ["b"]), battle(["b", "a"], []), battle(["b"], [LEARNER]), battle([LEARNER], ["b"])):
        assert call(live.address, "add_battle_result", result).json() == {"success": True}
    a, b = players(live)["a"], players(live)["b"]
    assert [(each["wins"], each["draws"], each["losses"]) for each in (a, b)] == [(1, 1, 0), (1, 1, 2)]
    assert a["mu"] > 25 and a["sigma"] < 25 / 3


@pytest.mark.parametrize(
    ("route", "body", "status", "message"),
    [
        ("set_sample_strategy", {"sample_strategy": "LastOponent"}, 400, "Did you mean LastOpponent"),
        ("set_sample_strategy", {"sample_strategy": "pipeline.selfplay.strategies:LastOpponent"}, 400, "not known"),
        ("set_sample_strategy", {"sample_strategy": 3}, 400, "Give a string"),
        ("set_sample_strategy", [], 400, "JSON object"),
        ("set_sample_strategy", None, 405, "not allowed"),
        ("nothing", None, 404, "not found"),
        ("add_opponent", {"opponent_id": "x"}, 400, "opponent_info is missing"),
        ("add_opponent", guest("../x"), 400, "opponent_id is not allowed"),
        ("add_opponent", guest(FIRST), 409, "is taken"),
        ("add_opponent", guest(LEARNER), 409, "is taken"),
        ("add_opponent", guest(path="../../outside.safetensors"), 403, "outside the pool"),
        ("add_opponent", guest(path="{home}/outside.safetensors"), 403, "outside the pool"),
        ("add_opponent", guest(path="link"), 403, "outside the pool"),
        ("add_opponent", guest(path="door/outside.safetensors"), 403, "outside the pool"),
        ("add_opponent", guest(path="loop"), 400, "not a file"),
        ("add_opponent", guest(path="opponents"), 400, "not a file"),
        ("add_opponent", guest(path="x" * 5000), 400, "not a file"),
        ("add_opponent", guest(path="a\0b"), 400, "cannot be printed"),
        ("add_opponent", guest(path="junk"), 400, "not a checkpoint"),
        ("add_opponent", guest(path="spaces"), 400, "action space"),
        ("add_opponent", guest(path="shapes"), 400, "shapes"),
        ("add_opponent", guest(path="relu"), 400, "model.activation=tanh"),
        ("add_opponent", guest(path="encoder"), 400, "model.encoder"),
        ("add_battle_result", {"battle_info": {"winner_ids": [LEARNER]}}, 400, "loser_ids is missing"),
        ("add_battle_result", battle([LEARNER], ["nobody"]), 400, "nobody is not in the pool"),
        ("add_battle_result", battle([LEARNER], [LEARNER]), 400, "two different players"),
        ("add_battle_result", battle([], [LEARNER, FIRST]), 400, "two different players"),
        ("add_battle_result", battle([LEARNER], [[]]), 400, "two different players"),
    ],
)
def test_a_mistake_gets_a_status_and_a_message(live, route, body, status, message):
    files = set(live.pool.glob("opponents/*"))
    answer = call(live.address, route, json.loads(json.dumps(body).replace("{home}", str(live.home))))
    assert (answer.status_code, answer.json()["success"]) == (status, False) and message in answer.json()["error"]
    assert set(live.pool.glob("opponents/*")) == files


def test_bodies_must_be_small_json_and_come_for_this_host(live):
    good = b'{"sample_strategy": "RandomOpponent"}'
    for data, headers, status in [
        (b"{", JSON, 400),
        (b"\xff", JSON, 400),
        (b"[" * 10_000, JSON, 400),
        (good + b" " * 20_000, JSON, 413),
        (iter([good, b" " * 20_000]), JSON, 413),  # in chunks, so with no length
        (good, {"Content-Type": "text/plain"}, 415),
        (good, JSON | {"Host": "elsewhere.test"}, 403),
    ]:
        answer = call(live.address, "set_sample_strategy", data=data, headers=headers)
        assert answer.status_code == status and answer.json()["error"]


def test_a_silent_client_holds_up_nobody(live):
    with socket.create_connection(("127.0.0.1", urlsplit(live.address).port)):
        games = len(live.leash.opponents)
        assert call(live.address, "get_opponent").ok and eventually(lambda: len(live.leash.opponents) > games)


def test_a_port_in_use_is_named(live):
    api = {"id": "SelfplayAPI", "args": {"port": urlsplit(live.address).port}}
    with pytest.raises(ConfigError, match="port=0 for a free port"):
        train(callbacks=[api])
    assert train().status == "finished"  # the pool's lock was let go


def test_a_pool_that_a_live_run_holds_is_refused(live):
    with pytest.raises(ConfigError, match="Another run is using the pool"):
        train(opponent_pool_path=live.pool, clear_past_opponents=True)
    assert Path(players(live)[FIRST]["opponent_path"]).exists()


def test_another_interface_needs_a_token(monkeypatch):
    monkeypatch.delenv(TOKEN_VARIABLE, raising=False)
    assert [token_for(host) for host in ("127.0.0.1", "localhost", "::1")] == [None] * 3
    for host in ("0.0.0.0", "::", "192.0.2.1", "127.0.0.1.test"):
        with pytest.raises(ConfigError, match="needs a token"):
            token_for(host)
    monkeypatch.setenv(TOKEN_VARIABLE, "short")
    with pytest.raises(ConfigError, match="16 or more"):
        token_for("0.0.0.0")


def test_a_token_guards_every_route_and_is_written_nowhere(monkeypatch, tmp_path):
    monkeypatch.setenv(TOKEN_VARIABLE, TOKEN)
    run, right = tmp_path / "run", {"Authorization": f"Bearer {TOKEN}"}
    settings = ["callbacks=[selfplay,selfplay_api]", "callbacks.selfplay_api.args.sample_strategy=LastOpponent"]
    with running(run, *settings) as (address, _):
        for headers in ({}, {"Authorization": "Bearer wröng"}):
            assert call(address, "get_ratings", headers=headers).status_code == 401
            assert call(address, "add_battle_result", battle([LEARNER], [FIRST]), headers=headers).status_code == 401
        assert call(address, "get_ratings", headers=right).json()["sample_strategy"] == "LastOpponent"
        call(address, "set_sample_strategy", {"sample_strategy": "HardOpponent"}, headers=right)
    assert not (run / "selfplay_api.json").exists() and standings_in()["sample_strategy"] == "HardOpponent"
    assert not any(TOKEN.encode() in path.read_bytes() for path in run.rglob("*") if path.is_file())
    with pytest.raises(requests.ConnectionError):
        call(address, "get_ratings")
