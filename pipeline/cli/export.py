"""The `pipeline export` command."""

import argparse
from typing import Any

from pipeline.imports import require_extra


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "pipeline export",
        description="Write a trained policy as one ONNX file, which acts greedily without this package. It takes raw "
        "observations and the recurrent state, and gives the action as the environment takes it, the next state "
        "and, unless the critic has inputs of its own, the value. Needs the onnx extra.",
        epilog="example: pipeline export runs/memory --out memory.onnx",
    )
    parser.add_argument("run", metavar="RUN", help="a run folder, or one checkpoint")
    parser.add_argument("--out", required=True, metavar="FILE", help="replaced only by a file that passed its check")
    parser.add_argument("--checkpoint", default="last", metavar="last|best|STEPS", help="default: last")
    parser.add_argument("--role", metavar="NAME", help="which policy, of a run with several roles")
    parser.add_argument("--logits", action="store_true", help="also give the action's distribution, to sample from")
    return parser


def _as_call(wrapper: dict[str, Any]) -> str:
    """Return a wrapper's configuration as the Python call that applies it."""
    keywords = "".join(f", {key}={value!r}" for key, value in wrapper.items() if key != "_target_")
    return f"{wrapper['_target_']}(env{keywords})"


def main(arguments: list[str]) -> None:
    options = _parser().parse_args(arguments)
    for module in ("onnx", "onnxscript", "onnxruntime"):
        require_extra("onnx", module, "pipeline export")

    # Imported late, so that --help is quick.
    from pipeline.runs.folder import find_checkpoint

    find_checkpoint(options.run, options.checkpoint)  # a wrong path is refused without waiting for torch
    from pipeline.export import export_policy

    description = export_policy(options.run, options.out, options.checkpoint, options.role, options.logits)
    _print_description(description)
    print(f"Wrote {options.out}, from {description['steps']:,} steps. Under onnxruntime it acts as the policy does.")


def _print_description(description: dict[str, Any]) -> None:
    width = max(len(port["name"]) for side in ("inputs", "outputs") for port in description[side])
    for side in ("inputs", "outputs"):
        print(f"{side.capitalize()}:")
        for port in description[side]:
            print(f"  {port['name']:{width}}  {port['dtype']:8} [{', '.join(map(str, ['batch', *port['shape']]))}]")
    wrappers = [_as_call(entry) for entry in description["env"]["wrappers"]]
    if wrappers:
        print(f"Wrappers are not in the file. Apply these to the environment: {', '.join(wrappers)}")
