"""The `pipeline play` command."""

import argparse
import itertools
import sys
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

from pipeline.cli.acting_flags import add_acting_flags
from pipeline.cli.screen import add_fps_flag, check_fps, exiting_on_signals, open_screen


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "pipeline play",
        description="Watch a trained agent in a window, or record it.",
        epilog="example: pipeline play runs/first --video first.mp4 --episodes 3",
    )
    parser.add_argument("run", metavar="RUN", help="a run folder, or one checkpoint")
    parser.add_argument("overrides", nargs="*", default=[], help="changes to the saved settings: env.kwargs.level=3")
    parser.add_argument("--video", type=Path, metavar="FILE", help="write an .mp4 or a .gif, which needs no display")
    parser.add_argument(
        "--episodes", type=int, metavar="N", help="default: 1 with --video, or else until the window is closed"
    )
    add_acting_flags(parser)
    parser.add_argument("--role", metavar="NAME", help="whose decisions the panel shows; default: the first to act")
    add_fps_flag(parser)
    return parser


def main(arguments: list[str]) -> None:
    parser = _parser()
    options = parser.parse_intermixed_args(arguments)
    if options.episodes is None and options.video:
        options.episodes = 1
    if (options.episodes is not None and options.episodes < 1) or options.max_steps < 1:
        parser.error("--episodes and --max-steps must be 1 or more")
    if not 0 <= options.seed < 2**63:
        parser.error("--seed must be from 0 to 2**63 - 1")
    check_fps(parser, options.fps)

    # The screen comes first, so that a bad path or a missing display is refused without waiting for torch.
    with exiting_on_signals(), open_screen(options.video, "pipeline play", options.run) as screen:
        _play(options, screen.show)
    if options.video:
        print(f"Wrote {options.video}")


def _play(options: argparse.Namespace, present: Callable[[Any, float], None]) -> None:
    from pipeline.cli.saved_run import open_run
    from pipeline.envs.acting import policies_by_agent
    from pipeline.evaluation import Evaluation
    from pipeline.play.camera import Camera
    from pipeline.play.show import Show

    saved = open_run(options.run, options.checkpoint, options.overrides)
    if any(entry.lstrip("+~").startswith(("callbacks", "snapshots")) for entry in options.overrides):
        print("Play runs no callbacks and records no snapshots. `pipeline eval` does.", file=sys.stderr)
    saved.require_role(options.role)
    with closing(Camera(saved.recipe)) as camera:
        fps = options.fps or camera.fps
        players = policies_by_agent(saved.policies, camera.env)
        show = Show(
            camera, lambda image: present(image, fps), lambda agent: options.role in (None, players[agent].role)
        )
        evaluation = Evaluation(saved.policies, options.sample, options.max_steps, on_decision=show.note_decision)
        seeds = itertools.islice(itertools.count(options.seed), options.episodes)
        for number, seed in enumerate(seeds, start=1):
            scores = evaluation.run(show, camera.name, range(seed, seed + 1))
            show.draw()
            results = (
                f"{role and f'{role} '}return {own.returns[0]:,.2f} in {own.lengths[0]:,} step(s)"
                for role, own in (scores.roles or {"": scores}).items()
            )
            print(f"Episode {number}: {', '.join(results)}", flush=True)
