"""`pipeline replay`."""

import argparse
import faulthandler
import pdb
import sys
import traceback
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.errors import ConfigError, PipelineError

if TYPE_CHECKING:
    from pipeline.trajectories.crash import Crash


def main(arguments: list[str]) -> None:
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
    options = parser.parse_args(arguments)
    if (options.from_step or 0) < 0:
        parser.error("--from-step must be 0 or more")

    # Imported late, so that --help is quick.
    from pipeline.trajectories import Trajectory
    from pipeline.trajectories.crash import Crash

    if not options.path.exists():
        raise ConfigError(f"{options.path} does not exist. Give a run folder, or a folder of recorded episodes.")
    found = Trajectory.locate(options.path)
    if not found and (crashes := Crash.locate(options.path)):
        for folder in crashes:
            _bring_back(Crash.load(folder), folder, options.pdb)
        sys.exit(
            f"None of the {len(crashes)} crash(es) came back. The cause was outside the episode: a kill, another "
            "episode's remains, or randomness that reset(seed=...) does not seed. Or it has been fixed."
        )
    if not found:
        raise ConfigError(f"There are no recorded episodes under {options.path}. Train with snapshots=every_100.")
    matched = failed = from_snapshots = 0
    for data_dir, ep_id in found:
        try:
            trajectory = Trajectory.load_existing(data_dir, ep_id)
            if len(trajectory) >= (options.from_step or 0):
                from_snapshots += trajectory.verify(options.from_step) is not None
                matched += 1
        except PipelineError as error:
            failed += 1
            print(f"{data_dir}: {error}", file=sys.stderr)
    if not matched + failed:
        raise ConfigError(f"None of the {len(found)} episodes has {options.from_step} steps. Lower --from-step.")
    print(
        f"{matched} of {matched + failed} episode(s) match"
        + f", {from_snapshots} from a snapshot" * bool(from_snapshots)
    )
    sys.exit(1 if failed else 0)


def _bring_back(crash: "Crash", folder: Path, debug: bool) -> None:
    print(f"Replaying {folder}: seed {crash.seed}, {crash.steps} step(s). If it hangs, press Ctrl-C.", flush=True)
    faulthandler.enable(sys.__stderr__ or 2)
    try:
        crash.replay()
    except BaseException as error:
        if isinstance(error, Exception) and not debug:
            raise  # for the user's own debugger
        traceback.print_exc()
        if debug:
            pdb.post_mortem(error.__traceback__)
        sys.exit(1)
