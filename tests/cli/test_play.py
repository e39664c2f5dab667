import os
import resource
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from typing import ClassVar

import av
import gymnasium as gym
import numpy as np
import pygame
import pytest
from gymnasium.spaces import Box, Dict, Discrete, MultiDiscrete
from PIL import Image, ImageSequence

from pipeline import ConfigError, EnvError, load_policy
from pipeline.cli import eval as eval_command
from pipeline.cli import play as play_command
from pipeline.config.compose import compose
from pipeline.envs.recipe import Recipe
from pipeline.play import charts
from pipeline.play.camera import Camera
from pipeline.play.layout import Layout, Moment
from pipeline.play.readings import ActionTable, ContinuousRow, Depth, OptionRow
from pipeline.play.video import open_video
from tests.support.running import PIPELINE, contents_of, environ, eventually, execute, train_inline
from tests.support.toys import LENGTH, Paid

PANEL = 300  # pixels at the right
PAINTED = ["env=gym", f"env.factory={__name__}:Painted"]
BRIEFLY = "total_steps=32", "callbacks=[]"


class Painted(Paid):
    """Its frame is one colour: red tells the step, and blue the seed. It can act up at step 2."""

    metadata: ClassVar = {"render_modes": ["rgb_array"], "render_fps": 25}

    def __init__(self, render_mode=None, length=LENGTH, mishap=None):
        super().__init__(length=length)
        self.render_mode, self.mishap = render_mode, mishap

    def reset(self, *, seed=None, options=None):
        self.blue = seed % 5 * 50
        return super().reset(seed=seed)

    def render(self):
        if self.steps == 2 and self.mishap == "raise":
            raise RuntimeError("out of paint")
        if self.steps == 2 and self.mishap == "close":
            Path("seen").write_bytes(pygame.surfarray.array3d(pygame.display.get_surface())[9, 180].tobytes())
            pygame.event.post(pygame.event.Event(pygame.QUIT))
        if self.steps == 2 and self.mishap == "interrupt":
            signal.raise_signal(signal.SIGINT)
        return np.full((45, 61, 3), (self.steps * 40 % 256, 0, self.blue), np.uint8) if self.render_mode else None

    def close(self):
        if self.render_mode:
            Path("closed").touch()


class Blank(Paid):
    def render(self):
        return None


class Textual(Paid):
    def render(self):
        return "|..o..|"


class Fatal(Paid):
    def render(self):
        os._exit(7)  # as a native library does that cannot open a graphics context


class Deep(Painted):
    """Its true depth is the nearest bin on the left, and the farthest on the right."""

    observation_space = Dict(
        rgb=Box(0, 255, (20, 20, 3), np.uint8), velocity=Box(-1, 1, (6,)), depth=Box(0, 7, (4, 16), np.uint8)
    )
    SEEN: ClassVar = {
        "rgb": np.zeros((20, 20, 3), np.uint8),
        "velocity": np.zeros(6, np.float32),
        "depth": np.tile(np.repeat(np.uint8([0, 7]), 8), (4, 1)),
    }

    def reset(self, *, seed=None, options=None):
        return self.SEEN, super().reset(seed=seed)[1]

    def step(self, action):
        return self.SEEN, *super().step(action)[1:]


@pytest.fixture(scope="module")
def run_dir(tmp_path_factory):
    return train_inline(None, *PAINTED, *BRIEFLY, run_dir=tmp_path_factory.mktemp("run")).run_dir


@pytest.fixture(autouse=True)
def dummy_display(monkeypatch):
    for name, value in {"SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy"}.items():
        monkeypatch.setenv(name, value)


def play(*arguments):
    play_command.main([*map(str, arguments)])


def frames_of(path):
    """Decoded by another library than the one that wrote a GIF."""
    with av.open(str(path)) as video:
        return [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]


def filmed(*arguments):
    play(*arguments, "--video", "play.gif")
    return frames_of("play.gif")


def where(picture, colour):
    return np.abs(np.asarray(picture).astype(int) - colour).max(axis=2) <= 4


def camera_of(*overrides):
    return closing(Camera(Recipe.from_config(compose(list(overrides))[0].env)))


def drawn(space, action, details, values=(0.0,), depth=None):
    table, moment, frame = ActionTable(space, []), Moment(episode=1), np.zeros((90, 120, 3), np.uint8)
    for value in values:
        moment.add_value(None, value)
    moment.focus(None, None, action, details, table)
    moment.depth = depth
    return np.asarray(Layout(frame, table, depth is not None).draw(frame, moment))


@pytest.mark.parametrize("name", ["play.mp4", "play.GIF"])
def test_a_video_has_each_step_of_one_episode_and_its_end_at_the_environments_rate(run_dir, name):
    before = contents_of(run_dir)
    play(run_dir, "--video", name, "--seed", 3)
    colours = [frame[180, 9] for frame in frames_of(name)]
    np.testing.assert_allclose(colours, [(40 * step, 0, 150) for step in range(LENGTH + 1)], atol=4)
    with av.open(name) as video:
        assert video.duration / av.time_base == pytest.approx((LENGTH + 1) / 25)
    assert sorted(path.name for path in Path().iterdir()) == ["closed", name]
    assert contents_of(run_dir) == before


def test_episodes_follow_each_other_with_their_seeds_and_are_cut_off_at_max_steps(run_dir, capsys):
    frames = filmed(run_dir, "--episodes", 2, "--seed", 1, "--max-steps", 1)
    assert [frame[180, 9].tolist() for frame in frames] == [[0, 0, 50], [40, 0, 50], [0, 0, 100], [40, 0, 100]]
    assert "Episode 2: return 1.00 in 1 step(s)" in capsys.readouterr().out


def test_a_gif_too_fast_for_browsers_drops_frames_and_keeps_its_pace_and_its_end():
    with open_video(Path("fast.gif")) as video:
        for shade in range(101):
            video.show(Image.new("RGB", (4, 4), (shade, 0, 0)), fps=200)
    with Image.open("fast.gif") as gif:
        frames = [
            (frame.info["duration"], frame.convert("RGB").getpixel((3, 3))) for frame in ImageSequence.Iterator(gif)
        ]
    assert {duration for duration, _ in frames} == {20}
    assert len(frames) in (25, 26)
    assert frames[-1][1] == (100, 0, 0)


def test_the_bars_are_as_long_as_the_policys_probabilities(run_dir):
    _, details = load_policy(run_dir).inspect(np.zeros(2, np.float32))
    panel = filmed(run_dir)[0][:, -PANEL:]
    taken, other = (where(panel, colour).sum(axis=1).max() for colour in (charts.TAKEN, charts.OTHER))
    assert taken / (taken + other) == pytest.approx(details["probabilities"].max(), abs=0.01)


def test_the_bar_of_the_action_taken_stands_out_though_it_is_the_shorter():
    picture = drawn(Discrete(2, start=5), 6, {"probabilities": np.array([[0.8, 0.2]])})
    taken, other = (where(picture, colour).sum(axis=1) for colour in (charts.TAKEN, charts.OTHER))
    assert taken.max() / other.max() == pytest.approx(0.25, abs=0.01)
    assert taken.argmax() > other.argmax()


def test_of_2000_actions_the_likeliest_and_the_one_taken_are_shown():
    probabilities = np.zeros((1, 2000))
    probabilities[0, [1500, 30, 700]] = 0.5, 0.3, 0.2
    rows = ActionTable(Discrete(2000), []).rows(1999, {"probabilities": probabilities}, most=3)
    assert rows == [OptionRow("30", 0.3, False), OptionRow("1500", 0.5, False), OptionRow("1999", 0, True)]
    assert len(drawn(Discrete(2000), 1999, {"probabilities": probabilities})) <= 480


def test_a_model_that_shows_nothing_of_its_actions_still_has_its_values_drawn():
    rising, level = (drawn(Discrete(2), 1, {}, values) for values in ((0.0, 1.0), (1.0, 1.0)))
    assert not where(rising, charts.TAKEN).any() and (rising != level).any()


def test_mixed_actions_get_a_row_each_and_continuous_ones_the_environments_units():
    space = Dict(arm=Box(0, 8, (1,)), gear=MultiDiscrete([2, 3]))
    action = {"arm": np.float32([5]), "gear": np.array([1, 2])}
    details = {
        "probabilities": np.array([[0.5, 0.5, 0], [0, 0.25, 0.75]]),
        "mean": np.array([0.5]),
        "std": np.array([0.25]),
    }
    first, second, arm = ActionTable(space, []).rows(action, details, most=9)
    assert (first.label, first.probabilities.tolist(), second.taken) == ("gear[0]", [0.5, 0.5], 2)
    assert arm == ContinuousRow("arm", mean=6, std=1, taken=5, low=0, high=8)
    assert where(drawn(space, action, details), charts.TAKEN).any(axis=1).sum() == 3 * 12


def test_only_the_last_100_values_are_drawn_and_a_rising_line_rises():
    def chart(values):
        return drawn(Discrete(2), 0, {"probabilities": np.array([[1.0, 0.0]])}, values)

    rising = chart(range(100))
    assert (chart([1e6, *range(100)]) == rising).all()
    rows, columns = np.nonzero(where(rising, charts.LINES[0]))
    assert np.corrcoef(rows, columns)[0, 1] < -0.9


def test_predicted_depth_is_left_of_the_true():
    depth = Depth(predicted=np.zeros((4, 16), int), true=np.full((4, 16), 7), bins=8)
    picture = drawn(Discrete(2), 0, {"probabilities": np.array([[1.0, 0.0]])}, depth=depth)
    near, far = (np.nonzero(where(picture, charts.NEAR_TO_FAR[end]))[1] for end in (0, -1))
    assert near.max() < far.min()
    assert len(near) == len(far) > 4000


def test_a_nav_agent_shows_its_own_prediction_and_the_labels():
    run = train_inline(Deep, "model=nav", *BRIEFLY).run_dir
    predicted = load_policy(run).inspect(Deep.SEEN)[1]["depth"].argmax(-1).reshape(4, 16)
    strip = filmed(run)[0][-84:-14, :-PANEL]
    width = (strip.shape[1] - 3 * 14) // 2
    for left, labels in ((14, predicted), (28 + width, Deep.SEEN["depth"])):
        expected = Image.new("RGB", (width, 56))
        charts.draw_depth(expected, charts.Rect(0, 0, width, 56), labels, bins=8)
        np.testing.assert_allclose(strip[-56:, left : left + width], np.asarray(expected), atol=8)


def test_a_factory_that_takes_no_render_mode_is_filmed_and_scores_as_in_eval(capsys):
    run = train_inline(lambda: gym.make("CartPole-v1"), *BRIEFLY).run_dir
    eval_command.main([str(run), "--episodes", "1", "--sample"])
    score = capsys.readouterr().out.rpartition("Mean return ")[2].split()[0]
    frames = filmed(run, "--sample")
    assert f"return {score} " in capsys.readouterr().out
    assert len(frames) == float(score) + 1
    assert where(frames[0][:, :-PANEL], (255, 255, 255)).mean() > 0.9


def test_a_turn_based_game_shows_every_move_and_both_players_values():
    frames = filmed(train_inline(None, "env=tictactoe", *BRIEFLY).run_dir)
    marks = [(frame[:, :-PANEL] != frames[0][:, :-PANEL]).sum() for frame in frames]
    assert 6 <= len(frames) <= 10
    assert marks == sorted(set(marks))
    assert all(where(frames[-1][:, -PANEL:], colour).any() for colour in charts.LINES[:2])


def test_atari_is_seen_in_colour_in_the_very_game_that_the_policy_sees():
    whole = ["env.kwargs.img_height=210", "env.kwargs.img_width=160", "env.kwargs.grayscale=false"]
    with camera_of("env=atari", *whole) as camera:
        assert (camera.fps, camera.action_names[:2]) == (15, ["NOOP", "FIRE"])
        camera.env.reset(seed=4)
        for action in np.random.default_rng(0).integers(6, size=60):
            observation, *_ = camera.env.step(action)
            assert (camera.frame() == observation[-1]).all()


@pytest.mark.parametrize(
    ("overrides", "shape", "names"),
    [
        ("env=gym env.id=CartPole-v1 env.vector=true", (400, 600, 3), 0),
        ("env=pendulum +env.kwargs.render_mode=human", (500, 500, 3), 0),
        ("env=mpe", (700, 700, 3), 0),
        ("env=vizdoom", (120, 160, 3), 5),
    ],
)
def test_other_kinds_of_environment_give_frames(overrides, shape, names):
    with camera_of(*overrides.split()) as camera:
        camera.env.reset(seed=0)
        frame = camera.frame()
        assert (frame.shape, len(camera.action_names)) == (shape, names)
        assert frame.std() > 1


@pytest.mark.parametrize("factory", ["tests.support.toys:Paid", f"{__name__}:Blank", f"{__name__}:Textual"])
def test_an_environment_that_cannot_render_is_named_and_leaves_no_file(run_dir, factory):
    with pytest.raises(EnvError, match=f"{factory.partition(':')[2]} cannot render.*rgb_array"):
        play(run_dir, f"env.factory={factory}", "--video", "play.mp4")
    assert not list(Path().iterdir())


def test_a_renderer_that_kills_the_process_leaves_no_file(run_dir):
    done = execute(*PIPELINE, "play", run_dir, f"env.factory={__name__}:Fatal", "--video", "play.mp4")
    assert (done.returncode, list(Path().iterdir())) == (7, [])


@pytest.mark.parametrize(
    ("path", "problem"), [("play.avi", r"\.mp4 or \.gif"), ("absent/play.gif", "No such file"), ("d.mp4", "a folder")]
)
def test_a_bad_path_is_refused_before_the_run_is_opened(path, problem):
    Path("d.mp4").mkdir()
    with pytest.raises(ConfigError, match=problem):
        play("no-such-run", "--video", path)


@pytest.mark.parametrize("option", ["--episodes=0", "--max-steps=0", "--seed=-1", "--fps=0", "--fps=nan"])
def test_an_impossible_number_is_refused(option, capsys):
    with pytest.raises(SystemExit):
        play("run", option)
    assert "must be" in capsys.readouterr().err


@pytest.mark.parametrize(("mishap", "error"), [("raise", RuntimeError), ("interrupt", KeyboardInterrupt)])
@pytest.mark.parametrize("name", ["play.mp4", "play.gif"])
def test_a_video_that_is_cut_short_leaves_the_older_one(run_dir, name, mishap, error):
    Path(name).write_text("older")
    with pytest.raises(error):
        play(run_dir, f"+env.kwargs.mishap={mishap}", "--video", name)
    assert contents_of(Path()) == {Path(name): b"older", Path("closed"): b""}


@pytest.mark.parametrize("name", ["play.mp4", "play.gif"])
def test_a_video_that_does_not_fit_is_reported_and_removed(name):
    noise = Image.fromarray(np.random.default_rng(0).integers(256, size=(200, 200, 3), dtype=np.uint8))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(ConfigError, match="does not fit"), open_video(Path(name)) as video:
            video.show(noise, fps=10)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(Path().iterdir())


def test_frames_reach_the_disk_as_they_come_and_sigterm_removes_them(run_dir):
    endless = [*PIPELINE, "play", run_dir, "+env.kwargs.length=-1", "--video", "play.gif"]
    with subprocess.Popen(endless, env=environ(), stderr=subprocess.PIPE) as process:
        try:
            assert eventually(lambda: any(path.stat().st_size for path in Path().glob(".play.gif*")))
        finally:
            process.terminate()
        assert (process.stderr.read(), process.wait()) == (b"", 128 + signal.SIGTERM)
    assert [path.name for path in Path().iterdir()] == ["closed"]


def test_the_window_shows_the_frames_until_it_is_closed(run_dir):
    play(run_dir, "+env.kwargs.mishap=close", "--seed", 2)
    assert contents_of(Path()) == {Path("seen"): bytes([40, 0, 100]), Path("closed"): b""}
    assert not pygame.display.get_init()


def test_the_window_goes_after_the_episodes_asked_for(run_dir, capsys):
    play(run_dir, "--episodes", 2, "--fps", 1000)
    assert capsys.readouterr().out.count("Episode") == 2


def test_without_a_display_it_offers_a_video(monkeypatch):
    for name in ("SDL_VIDEODRIVER", "DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    done = execute(*PIPELINE, "play", "run")
    assert done.returncode == 1
    (message,) = done.stderr.splitlines()
    assert "no display" in message
    assert "--video" in message


@pytest.mark.parametrize(
    ("package", "arguments"), [("av", "--video=a.mp4"), ("PIL", "--video=a.gif"), ("pygame", "--sample")]
)
def test_a_missing_extra_is_named_with_its_command(package, arguments):
    script = f"import sys; sys.modules[{package!r}] = None; from pipeline.cli.main import main; main()"
    assert "pip install '.[video]'" in execute(sys.executable, "-c", script, "play", "run", arguments).stderr
    assert not list(Path().iterdir())
