"""The `pipeline eval` command."""

import argparse
import json
import os
import sys
from contextlib import closing, redirect_stdout
from pathlib import Path
from typing import Any

from pipeline.cli.acting_flags import add_acting_flags
from pipeline.errors import ConfigError, PipelineError
from pipeline.runs.folder import RunFolder, find_checkpoint


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "pipeline eval",
        description="Score a trained agent on whole episodes.",
        epilog="example: pipeline eval runs/first --episodes 100 --checkpoint best --json",
    )
    parser.add_argument("run", metavar="RUN", help="a run folder, a sweep, or one checkpoint")
    parser.add_argument(
        "overrides",
        nargs="*",
        default=[],
        help="further runs or checkpoints, and changes to the saved settings: env.kwargs.level=3 snapshots=every_step",
    )
    parser.add_argument("--episodes", type=int, default=10, metavar="N", help="how many to score; default: 10")
    add_acting_flags(parser, "last|best|all|STEPS")
    parser.add_argument("--config-dir", metavar="DIR", help="a folder with your own callbacks/ or snapshots/")
    parser.add_argument("--json", action="store_true", help="print one JSON object for each checkpoint, a line each")
    return parser


def main(arguments: list[str]) -> None:
    parser = _parser()
    options = parser.parse_intermixed_args(arguments)
    if min(options.episodes, options.max_steps) < 1 or not 0 <= options.seed < 2**63:
        parser.error("--episodes and --max-steps must be 1 or more, and --seed from 0 to 2**63 - 1")

    further = [word for word in options.overrides if _is_path(word)]
    overrides = [word for word in options.overrides if word not in further]
    chosen = [
        (run, which)
        for path in (options.run, *further)
        for run in _runs_in(path)
        for which in _choices(run, options.checkpoint)
    ]
    failures = []
    for run, which in chosen:
        try:
            with redirect_stdout(sys.stderr):  # an environment's own prints would spoil the JSON
                summary = _evaluate(run, which, overrides, options)
        except PipelineError as error:
            if len(chosen) == 1:
                raise
            failures.append(f"{run} ({which}): {error}")
            continue
        if options.json:
            print(json.dumps(summary), flush=True)
        else:
            heading = "{run} at {steps:,} steps: ".format(**summary) if len(chosen) > 1 else ""
            print(heading + _describe(summary, options.sample), flush=True)
    if failures:
        raise ConfigError("\n".join([f"{len(failures)} of {len(chosen)} checkpoints could not be scored.", *failures]))


def _is_path(word: str) -> bool:
    """Tell a run from an override, which has an equals sign or is `~key`. A sweep's folders have equals signs too."""
    is_override = "=" in word or (word.startswith("~") and "/" not in word)
    # pathlib would raise an error for `~key`, and for an override that is longer than a file's name may be.
    return not is_override or os.path.exists(os.path.expanduser(word))  # noqa: PTH110, PTH111


def _runs_in(path: str) -> list[str]:
    """Return the runs of a sweep, or else `path` itself."""
    folder = Path(path).expanduser()
    if not folder.is_dir() or (folder / "checkpoints").exists():
        return [path]
    runs = sorted(found.parent for found in folder.rglob("checkpoints"))
    return [str(run) for run in runs if RunFolder(run).checkpoints_by_steps()] or [path]


def _choices(run: str, which: str) -> list[str]:
    if which != "all":
        find_checkpoint(run, which)  # a mistake is refused before the first episode
        return [which]
    find_checkpoint(run)
    return [str(steps) for steps in sorted(RunFolder(Path(run)).checkpoints_by_steps())] or ["last"]


def _evaluate(run: str, which: str, overrides: list[str], options: argparse.Namespace) -> dict[str, Any]:
    # Imported late, so that --help is quick.
    from pipeline.cli.saved_run import open_run
    from pipeline.evaluation import Evaluation

    saved = open_run(run, which, overrides, options.config_dir)
    evaluation = Evaluation(saved.policies, options.sample, options.max_steps)
    env = saved.hooks.attach(saved.recipe.build_for_evaluation(0), saved.recipe, 0, evaluation.agent_state)
    with closing(env):
        scores = evaluation.run(env, saved.recipe.name, range(options.seed, options.seed + options.episodes))
    return {"run": run, "steps": saved.checkpoint.progress.get("steps", 0), **scores.summary()}


def _describe(summary: dict[str, Any], is_sampled: bool) -> str:
    form = "{mean_return:,.2f} +/- {std_return:,.2f}"
    by_role = [f"{form.format(**own)} for {role}" for role, own in summary.get("roles", {}).items()]
    score = f"Mean return {', '.join(by_role) or form.format(**summary)} over {summary['episodes']} episode(s)"
    # A young policy's greedy action can loop for ever, and score far below what training reported.
    return score if is_sampled else f"{score}, acting greedily. Add --sample to sample actions."
