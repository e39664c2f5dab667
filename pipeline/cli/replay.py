"""`pipeline replay`."""

import argparse
import sys
from pathlib import Path

from pipeline.errors import ConfigError, PipelineError


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        "pipeline replay",
        description="Run recorded episodes again, and name the first difference in each. This unpickles their files.",
    )
    parser.add_argument("path", metavar="PATH", type=Path, help="a run, a sweep, a folder of episodes, or one's table")
    parser.add_argument(
        "--from-step", type=int, metavar="N", help="start at the snapshot nearest N, and skip shorter episodes"
    )
    options = parser.parse_args(arguments)
    if (options.from_step or 0) < 0:
        parser.error("--from-step must be 0 or more")

    from pipeline.trajectories import Trajectory  # late, so that --help is quick

    if not options.path.exists():
        raise ConfigError(f"{options.path} does not exist. Give a run folder, or a folder of recorded episodes.")
    found = Trajectory.locate(options.path)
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
