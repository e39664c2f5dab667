"""`pipeline replay --video`."""

import os
import shutil
from pathlib import Path

import av
import numpy as np
import pytest

from pipeline import ConfigError, EnvError
from pipeline.cli import replay as replay_command
from pipeline.trajectories import ReplayError
from tests.trajectories.recording import record, whole_episodes
from tests.trajectories.worlds import LENGTH, Walk


class Drawn(Walk):
    """Its frame has odd sides and one colour: red tells the step, and green the environment's number."""

    def __init__(self, env_index, render_mode=None):
        super().__init__()
        self.env_index, self.render_mode = env_index, render_mode

    def render(self):
        colour = [20 * self.steps, 50 * self.env_index, 0]
        return np.full((331, 333, 3), colour, np.uint8) if self.render_mode == "rgb_array" else None


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    return record(Drawn, "snapshots.envs=2", "total_steps=256", run_dir=tmp_path_factory.mktemp("run"))


@pytest.fixture
def episode(original):
    episodes = whole_episodes(shutil.copytree(original, "run"))
    return next(each for each in episodes if each.origin.index == 1)


def draw(path, *arguments):
    """Return the video's rate, and each frame's step and environment."""
    replay_command.main([str(path), "--video", "out.mp4", *map(str, arguments)])
    with av.open("out.mp4") as video:
        colours = [frame.to_ndarray(format="rgb24")[100, 100] for frame in video.decode(video=0)]
        return video.streams.video[0].average_rate, [(round(red / 20), round(green / 50)) for red, green, _ in colours]


def test_each_step_is_drawn_by_the_environment_that_was_recorded(episode):
    assert draw(episode.table_path) == (30, [(step, 1) for step in range(LENGTH + 1)])


def test_a_folder_gives_its_newest_episode_from_the_step_and_at_the_rate_asked_for(episode, capsys):
    os.utime(episode.table_path, (2**32, 2**32))
    assert draw("run", "--from-step", LENGTH - 1, "--fps", 4) == (4, [(LENGTH - 1, 1), (LENGTH, 1)])
    assert episode.ep_id in capsys.readouterr().out


def test_an_episode_that_differs_from_its_record_leaves_no_file(episode):
    episode.rows[5].reward += 1
    episode.persist()
    with pytest.raises(ReplayError, match="step 5 in reward"):
        draw(episode.table_path)
    assert not list(Path().glob("*out*"))


def test_what_cannot_be_drawn_is_refused_with_the_cure(episode, monkeypatch):
    with pytest.raises(ConfigError, match="Lower --from-step"):
        draw("run", "--from-step", LENGTH + 1)
    with pytest.raises(ConfigError, match=r"no recorded episodes to draw .*pipeline eval"):
        draw("run/config.yaml")
    monkeypatch.setattr(Drawn, "render", Walk.render)
    with pytest.raises(EnvError, match="cannot render"):
        draw("run")
