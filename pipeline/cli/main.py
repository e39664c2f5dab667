"""The entry point, which picks the subcommand and turns expected errors into a message and an exit status."""

import atexit
import gc
import io
import signal
import sys
from importlib import import_module
from pathlib import Path

from pipeline.errors import ConfigError, PipelineError, did_you_mean
from pipeline.imports import add_to_path, gc_frozen
from pipeline.processes.streams import fill_closed_descriptors

_COMMANDS = {
    "train": "Train an agent, or a sweep of them with -m",
    "eval": "Score a trained agent",
    "play": "Watch a trained agent, or record a video",
    "replay": "Check that recorded episodes repeat",
    "report": "Write a page, a figure or a table of runs or a sweep",
    "export": "Write the policy as ONNX",
    "doctor": "Check this machine and an environment before a long job",
}
_USAGE = """usage: pipeline COMMAND [arguments]

{}

example:
  pipeline train env=cartpole hydra.run.dir=runs/first
  pipeline eval runs/first

`pipeline COMMAND --help` says more, and `pipeline --version` gives the version.""".format(
    "\n".join(f"  {name:8}{purpose}" for name, purpose in _COMMANDS.items())
)


def main() -> None:
    command, *arguments = sys.argv[1:] or ["--help"]
    if command in ("-h", "--help"):
        print(_USAGE)
        return
    if command == "--version":
        from importlib import metadata  # slow to import

        print(f"pipeline {metadata.version('rl-pipeline')}")
        return
    fill_closed_descriptors()
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding != "utf-8":
        sys.stdout.reconfigure(errors="backslashreplace")  # a name that the locale lacks must not end the command
    add_to_path(Path.cwd())
    # At exit, collect once and then freeze. Otherwise the interpreter scans all of torch's objects several times.
    atexit.register(gc.freeze)
    atexit.register(gc.collect)
    try:
        if command not in _COMMANDS:
            raise ConfigError(f"{command} is not a command.{did_you_mean(command, _COMMANDS)}\n{_USAGE}")
        with gc_frozen():
            module = import_module(f"pipeline.cli.{command}")
        module.main(arguments)
    except PipelineError as error:
        sys.exit(f"Error: {error}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
