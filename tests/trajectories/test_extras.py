"""Keys that an environment puts at the top of its snapshots."""

import pickle

import pytest

from pipeline.errors import ConfigError
from pipeline.trajectories import Snapshot
from tests.trajectories.recording import record, second_episode
from tests.trajectories.worlds import Walk


class Labelled(Walk):
    def snapshot_extras(self):
        return {"label": "ours"}


def test_extras_are_at_the_top_of_the_file_and_a_restore_passes_over_them():
    episode = second_episode(record(Labelled))
    assert pickle.loads(episode.snapshot_path(4).read_bytes())["label"] == "ours"
    assert episode.verify(4) == 4


@pytest.mark.parametrize("key", ["format", "step"])
def test_an_extra_cannot_take_a_key_of_the_snapshot(key):
    with pytest.raises(ConfigError, match=key):
        Snapshot(0, None, None, None, None).to_bytes({key: 1})
