"""The public interface as lines of text. To record it in interface.txt: python -m tests.released.interface"""

import dataclasses
import inspect
import io
import re
from contextlib import redirect_stdout, suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from pipeline.cli import main
from pipeline.config.presets import conf_dir
from pipeline.config.schema import Config
from pipeline.imports import import_callable
from pipeline.selfplay.routes import build_app
from tests.support.running import ROOT

RECORD = Path(__file__).with_name("interface.txt")
_PACKAGES = "pipeline", "pipeline.callbacks", "pipeline.trajectories", "pipeline.selfplay", "pipeline.export"
# Users get these from public calls, and never import them.
_HANDED_OUT = [
    *["pipeline.policy.Policy", "pipeline.policy.Decision", "pipeline.runs.summary.Result"],
    *["pipeline.callbacks.agent.Agent", "pipeline.callbacks.agent.TrainingEnv"],
]
_NAMED_PATH = re.compile(r"(?:_target_|factory)[:=] ?(pipeline[\w.:]+\w)")
_PUBLIC_MEMBER = re.compile(r"[a-z]|_on_|_init_callback")


def interface():
    return [*_names(), *_keys(Config), *_options(), *_routes(), *_commands()]


def _names():
    paths = [f"{package}.{name}" for package in _PACKAGES for name in sorted(import_module(package).__all__)]
    texts = (path.read_text() for path in [*conf_dir().rglob("*.yaml"), *ROOT.glob("docs/*.md"), ROOT / "README.md"])
    named = sorted({path for text in texts for path in _NAMED_PATH.findall(text)})
    found = {path: import_callable(path, "the interface") for path in [*paths, *_HANDED_OUT, *named]}
    for path, value in found.items():
        built_by_users = path not in _HANDED_OUT or dataclasses.is_dataclass(value) or issubclass(value, tuple)
        yield f"name {path}{_signature(value) * built_by_users}"
        if inspect.isclass(value) and path not in named:
            bases = [base for base in value.__mro__[1:] if base in found.values() or base.__module__ == "builtins"]
            yield from (f"name {path} is a {base.__name__}" for base in bases if base not in Exception.__mro__)
            yield from _members(path, value, bases)


def _members(path, kind, bases):
    """Its methods and properties, but for those that are listed under a base class."""
    for name in filter(_PUBLIC_MEMBER.match, dir(kind)):
        if not any(hasattr(base, name) for base in bases):
            if inspect.isroutine(member := getattr(kind, name)):
                yield f"name {path}.{name}{_signature(member)}"
            elif isinstance(member, property):
                yield f"name {path}.{name}"


def _signature(value):
    """Without annotations, which may be reworded."""
    if inspect.isclass(value) and issubclass(value, Exception):
        return ""
    parameters = inspect.signature(value).parameters.values()
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters if each.name != "self"]))


def _keys(section, prefix=""):
    for field in dataclasses.fields(section):
        if dataclasses.is_dataclass(field.type):
            yield from _keys(field.type, f"{prefix}{field.name}.")
        else:
            text = inspect.formatannotation(field.type).replace("typing.", "")
            # Each kind of value has a line, so that a key may gain one.
            kinds = [text] if text.endswith("| None") else text.split(" | ")
            yield from (f"key {prefix}{field.name}: {kind}" for kind in kinds)


def _options():
    for path in sorted(conf_dir().glob("*/*.yaml")):
        if not path.parent.name.startswith("tuned_"):
            yield f"option {path.parent.name}={path.stem}"


def _routes():
    for rule in sorted(build_app(None, None).url_map.iter_rules(), key=str):
        yield from (f"route {method} {rule}" for method in sorted(rule.methods - {"HEAD", "OPTIONS"}))


def _commands():
    yield from (f"command pipeline {flag}" for flag in sorted(set(re.findall(r"--\w[\w-]*", main._USAGE))))
    for command in main._COMMANDS:
        if not find_spec(module := f"pipeline.cli.{command}"):
            continue
        yield f"command pipeline {command}"
        if command != "train":  # whose flags are Hydra's
            with redirect_stdout(io.StringIO()) as printed, suppress(SystemExit):
                import_module(module).main(["--help"])
            flags = re.findall(r"^  (?:-\w(?: \w+)?, )?(--[\w-]+)", printed.getvalue(), re.MULTILINE)
            yield from (f"command pipeline {command} {flag}" for flag in sorted(flags))


if __name__ == "__main__":
    lines = interface()
    for line in sorted(set(RECORD.read_text().splitlines()) - set(lines)):
        print(f"No longer there, which may break users' code: {line}")
    RECORD.write_text("\n".join(lines) + "\n")
