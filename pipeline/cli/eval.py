"""The `pipeline eval` command."""

import argparse
import json
import sys
from contextlib import closing, redirect_stdout

from pipeline.cli.acting_flags import add_acting_flags


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "pipeline eval",
        description="Score a trained agent on whole episodes.",
        epilog="example: pipeline eval runs/first --episodes 100 --checkpoint best --json",
    )
    parser.add_argument("run", metavar="RUN", help="a run folder, or one checkpoint")
    parser.add_argument(
        "overrides",
        nargs="*",
        default=[],
        help="changes to the saved settings: env.kwargs.level=3 snapshots=every_step",
    )
    parser.add_argument("--episodes", type=int, default=10, metavar="N", help="how many to score; default: 10")
    add_acting_flags(parser)
    parser.add_argument("--config-dir", metavar="DIR", help="a folder with your own callbacks/ or snapshots/")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    return parser


def main(arguments: list[str]) -> None:
    parser = _parser()
    options = parser.parse_intermixed_args(arguments)
    if min(options.episodes, options.max_steps) < 1 or not 0 <= options.seed < 2**63:
        parser.error("--episodes and --max-steps must be 1 or more, and --seed from 0 to 2**63 - 1")

    # Imported late, so that --help is quick.
    from pipeline.cli.saved_run import open_run
    from pipeline.evaluation import Evaluation

    with redirect_stdout(sys.stderr):  # an environment's own prints would spoil the JSON
        saved = open_run(options.run, options.checkpoint, options.overrides, options.config_dir)
        evaluation = Evaluation(saved.policy, options.sample, options.max_steps)
        env = saved.hooks.attach(saved.recipe.build_for_evaluation(0), saved.recipe, 0, evaluation.agent_state)
        with closing(env):
            seeds = range(options.seed, options.seed + options.episodes)
            summary = evaluation.run(env, saved.recipe.name, seeds).summary()
    if options.json:
        print(json.dumps(summary))
    else:
        score = "Mean return {mean_return:,.2f} +/- {std_return:,.2f} over {episodes} episode(s)".format(**summary)
        # A young policy's greedy action can loop for ever, and score far below what training reported.
        print(score if options.sample else f"{score}, acting greedily. Add --sample to act as in training.")
