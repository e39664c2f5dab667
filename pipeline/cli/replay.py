"""The `pipeline replay` command."""

import argparse
import faulthandler
import pdb
import sys
import traceback
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.cli.screen import add_fps_flag, check_fps, exiting_on_signals, open_screen
from pipeline.errors import ConfigError, PipelineError

if TYPE_CHECKING:
    from pipeline.trajectories.crash import Crash


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "pipeline replay",
        description="Run recorded episodes again, and name the first difference in each. This unpickles their files.",
        epilog="example: pipeline replay runs/recorded --from-step 100",
    )
    parser.add_argument(
        "path", metavar="PATH", type=Path, help="a run, a sweep, a folder of episodes or of crashes, or one's table"
    )
    parser.add_argument(
        "--from-step",
        type=int,
        metavar="N",
        help="start at the snapshot nearest N, and skip shorter episodes; default: from each reset",
    )
    parser.add_argument("--pdb", action="store_true", help="open the debugger where a crash comes back")
    parser.add_argument(
        "--video", type=Path, metavar="FILE", help="draw one episode, the newest under PATH, into an .mp4 or a .gif"
    )
    add_fps_flag(parser)
    return parser


def main(arguments: list[str]) -> None:
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.from_step is not None and options.from_step < 0:
        parser.error("--from-step must be 0 or more")
    check_fps(parser, options.fps)
    if options.fps is not None and not options.video:
        parser.error("--fps is the rate of a video, so it needs --video")

    # Imported late, so that --help is quick.
    from pipeline.trajectories import Trajectory
    from pipeline.trajectories.crash import Crash

    if not options.path.exists():
        raise ConfigError(f"{options.path} does not exist. Give a run folder, or a folder of recorded episodes.")
    episodes = Trajectory.locate(options.path)
    if options.video:
        _write_video(episodes, options)
        return
    if episodes:
        all_match = _verify_episodes(episodes, options.from_step)
        sys.exit(0 if all_match else 1)
    crashes = Crash.locate(options.path)
    if not crashes:
        raise ConfigError(f"There are no recorded episodes under {options.path}. Train with snapshots=every_100.")
    for folder in crashes:
        _replay_crash(Crash.load(folder), folder, options.pdb)
    sys.exit(
        f"None of the {len(crashes)} crash(es) came back. The cause was outside the episode: a kill, another "
        "episode's remains, or randomness that reset(seed=...) does not seed. Or it has been fixed."
    )


def _verify_episodes(episodes: Sequence[tuple[Path, str]], from_step: int | None) -> bool:
    """Replay each episode that is long enough, print the outcome, and return whether they all match their records."""
    from pipeline.trajectories import Trajectory

    matched = 0
    failed = 0
    from_snapshots = 0
    for data_dir, ep_id in episodes:
        try:
            trajectory = Trajectory.load_existing(data_dir, ep_id)
            if from_step is not None and len(trajectory) < from_step:
                continue
            if trajectory.verify(from_step) is not None:
                from_snapshots += 1
            matched += 1
        except PipelineError as error:
            failed += 1
            print(f"{data_dir}: {error}", file=sys.stderr)
    if matched + failed == 0:
        raise _all_too_short(len(episodes), from_step)
    outcome = f"{matched} of {matched + failed} episode(s) match"
    if from_snapshots > 0:
        outcome += f", {from_snapshots} from a snapshot"
    print(outcome)
    return failed == 0


def _write_video(episodes: Sequence[tuple[Path, str]], options: argparse.Namespace) -> None:
    """Draw the newest episode that is long enough."""
    from pipeline.trajectories import Trajectory

    if not episodes:
        raise ConfigError(
            f"There are no recorded episodes to draw under {options.path}. "
            "Record one with `pipeline eval RUN --episodes 1 snapshots=every_100`."
        )
    first_step = options.from_step or 0
    newest_first = sorted(episodes, key=lambda found: Trajectory(*found).table_path.stat().st_mtime, reverse=True)
    opened = (Trajectory.load_existing(*found) for found in newest_first)
    episode = next((each for each in opened if len(each) >= first_step), None)
    if episode is None:
        raise _all_too_short(len(episodes), first_step)
    with exiting_on_signals(), open_screen(options.video, "pipeline replay", options.path) as video:
        from pipeline.play.recorded import recorded_images  # it needs Pillow, which `open_screen` has checked

        with closing(recorded_images(episode, first_step)) as images:
            for image, fps in images:
                video.show(image, options.fps or fps)
    print(f"Wrote {options.video} from {episode.table_path}")


def _all_too_short(episodes: int, from_step: int | None) -> ConfigError:
    return ConfigError(f"None of the {episodes} episodes has {from_step} steps. Lower --from-step.")


def _replay_crash(crash: "Crash", folder: Path, debug: bool) -> None:
    """Replay the episode of a crash. This returns only if the crash does not happen again."""
    print(f"Replaying {folder}: seed {crash.seed}, {crash.steps} step(s). If it hangs, press Ctrl-C.", flush=True)
    faulthandler.enable(sys.__stderr__ or 2)
    try:
        crash.replay()
    except BaseException as error:
        if isinstance(error, Exception) and not debug:
            raise  # so that the user's own debugger stops at it
        traceback.print_exc()
        if debug:
            pdb.post_mortem(error.__traceback__)
        sys.exit(1)
