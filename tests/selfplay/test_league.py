"""The pool, the ratings and the strategies, without a run. Any file that is not empty fits."""

import json
import sys
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pytest

from pipeline import ConfigError
from pipeline.files import write_atomically
from pipeline.selfplay.errors import Unreadable
from pipeline.selfplay.league import League
from pipeline.selfplay.pool import Pool, weights_of
from tests.support.running import contents_of, execute

POOL = Path("pool")


def not_empty(path):
    if not path.exists() or not path.read_bytes():
        raise Unreadable("empty")


def open_league(size=4, strategy="RandomOpponent", saved=None, clear=False):
    league = League(Pool(POOL.absolute()), size, strategy, "seed", not_empty)
    league.begin(saved, clear)
    return league


def grow(league, *steps):
    for league.steps in steps:
        league.add_own(f"at_{league.steps}", lambda path: write_atomically(path, str(league.steps).encode()))
    return league


def ids(league):
    return [opponent.opponent_id for opponent in league.opponents]


def on_disk():
    return sorted(int(path.read_bytes()) for path in POOL.glob("opponents/*_at_*"))


def test_a_full_pool_keeps_the_first_the_newest_and_a_spread_between():
    league = grow(open_league(size=6), *range(100))
    league.delete_departed((), ())
    kept = on_disk()
    assert ids(league) == [f"at_{steps}" for steps in kept]
    assert len(kept) == 6 and (kept[0], kept[-1]) == (0, 99)
    assert max(later - earlier for earlier, later in pairwise(kept)) <= 40


def test_weights_stay_while_they_play_or_a_checkpoint_holds_them():
    league = grow(open_league(size=2), 0, 10, 20, 30, 40)
    league.delete_departed(in_play={2}, checkpoint_steps=[25, 35])
    assert ids(league) == ["at_0", "at_40"] and on_disk() == [0, 10, 20, 30, 40]
    league.delete_departed(in_play=(), checkpoint_steps=[35])
    assert on_disk() == [0, 30, 40] and weights_of(POOL, 4).read_bytes() == b"30"
    with pytest.raises(KeyError):
        weights_of(POOL, 2)


def test_a_resume_goes_back_to_its_checkpoint_and_reuses_no_number():
    league = grow(open_league(size=2), 0, 10)
    league.add_games([2], [1])
    saved = league.standings()
    grow(league, 20, 30).add_games([2, 4], [-1, -1])
    league.delete_departed((), [15])
    league.close()
    resumed = open_league(size=2, saved=saved)
    assert resumed.standings() == saved and on_disk() == [0, 10]
    assert grow(resumed, 20).opponents[-1].number == 5


def test_a_resume_keeps_what_another_run_has_added_since():
    first = grow(open_league(), 0)
    saved = first.standings()
    first.close()
    grow(open_league(), 0, 5).close()
    assert ids(open_league(saved=saved)) == ["at_0", "at_0_2", "at_5"]


def test_an_opponent_whose_weights_are_lost_is_dropped(caplog):
    league = grow(open_league(), 0, 10)
    league.close()
    weights_of(POOL, 1).unlink()
    assert ids(open_league(saved=league.standings())) == ["at_10"] and "at_0 leaves the pool" in caplog.text


def test_weights_that_cannot_be_read_are_put_aside_and_not_deleted():
    league = grow(open_league(), 0, 10)
    league.close()
    (path := weights_of(POOL, 1)).write_bytes(b"")
    assert ids(open_league(saved=league.standings())) == ["at_10"]
    assert path.with_suffix(".unreadable").exists()


def test_clearing_deletes_only_what_the_pool_wrote():
    theirs = {Path(name): b"mine" for name in ("notes.txt", "opponents/0001_at_0.safetensors", "opponents/a/b.pt")}
    for name, content in theirs.items():
        write_atomically(POOL / name, content)
    league = grow(open_league(), 0, 10)
    league.add_guest("guest", "notes.txt", "human")
    league.close()
    assert ids(open_league(clear=True)) == []
    left = contents_of(POOL)
    assert left.pop(Path("pool.json")) and left == theirs | {Path(".pool.lock"): b""}


def test_a_failed_write_leaves_nothing():
    league = grow(open_league(), 0)
    with pytest.raises(OSError, match="No space"):
        league.add_own("at_1", lambda path: path.write_bytes(b"1") and Path("/dev/full").write_bytes(b"1"))
    assert ids(league) == ["at_0"] and on_disk() == [0]


def test_guests_fill_at_most_half_of_a_full_pool():
    league = grow(open_league(), 0, 10, 20, 30)
    (POOL / "mine").write_bytes(b"x")
    for name in "abc":
        league.add_guest(name, "mine", "human")
    assert ids(grow(league, 40)) == ["at_0", "b", "c", "at_40"]


def test_a_pool_in_use_is_refused():
    league = open_league()
    with pytest.raises(ConfigError, match="Another run is using the pool"):
        open_league()
    league.close()
    open_league()


@pytest.mark.parametrize(
    ("change", "message"),
    [({"format": 2}, "has format 2"), ({"files": {"1": "../precious"}}, "is damaged"), ({"files": 3}, "is damaged")],
)
def test_an_index_that_cannot_be_trusted_is_refused(change, message):
    grow(open_league(), 0).close()
    index = POOL / "pool.json"
    index.write_text(json.dumps(json.loads(index.read_text()) | change))
    Path("precious").touch()
    with pytest.raises(ConfigError, match=message):
        open_league(clear=True)
    assert Path("precious").exists()


def test_weights_that_became_a_link_out_of_the_pool_are_not_given_out():
    path = Path(grow(open_league(), 0).opponents[0].opponent_path)
    path.symlink_to(path.rename("outside").absolute())
    with pytest.raises(OSError, match="outside the pool"):
        weights_of(POOL, 1)


def test_every_game_is_counted_and_ratings_follow_strength():
    league = grow(open_league(), 0, 10, 20)
    for _ in range(10):
        league.add_games([1, 2, 3, 0] * 50, [1, 0, -1, 1] * 50)
    weak, equal, strong = league.opponents
    assert (league.learner.wins, league.learner.draws, league.learner.losses) == (1000, 500, 500)
    assert (weak.losses, equal.draws, strong.wins) == (500, 500, 500)
    assert weak.mu + 5 < equal.mu < strong.mu - 5 and abs(equal.mu - league.learner.mu) < 2


@pytest.mark.parametrize(
    ("strategy", "shares"),
    [("RandomOpponent", [1 / 3] * 3), ("LastOpponent", [0, 0, 1]), ("HardOpponent", [0.02, 0.96, 0.02])],
)
def test_a_strategy_draws_in_its_proportions(strategy, shares):
    league = grow(open_league(strategy=strategy), 0, 10, 20)
    league.add_games([1, 2, 3] * 500, [-1, 1, 1] * 500)  # long ago
    league.add_games([1, 2, 3] * 900, [1, -1, 0] * 900)
    drawn = Counter(league.draw().number for _ in range(2000))
    assert [drawn[number] / 2000 for number in (1, 2, 3)] == pytest.approx(shares, abs=0.03)
    assert all(drawn[number] for number, share in enumerate(shares, start=1) if share)


def test_importing_the_callbacks_brings_in_no_extra():
    script = "import sys, pipeline.callbacks; print({'flask', 'werkzeug', 'openskill', 'torch'} & set(sys.modules))"
    assert execute(sys.executable, "-c", script).stdout.strip() == "set()"


def test_opponents_from_after_the_checkpoint_are_set_aside():
    league = grow(open_league(), 0)
    saved = league.standings()
    grow(league, 10).close()
    assert ids(open_league(saved=saved)) == ["at_0"]
    assert list(contents_of(POOL / "opponents/set_aside").values()) == [b"10"]
