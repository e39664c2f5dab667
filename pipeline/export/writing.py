"""Converting a checkpoint to an ONNX file, which is checked before it is written."""

import io
import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import asdict
from pathlib import Path
from traceback import walk_tb
from typing import Any

import numpy as np
import torch

from pipeline.accel.devices import one_thread
from pipeline.config.schema import Config
from pipeline.errors import ConfigError, PipelineError
from pipeline.export.checking import differing_output, made_up_inputs
from pipeline.export.critic import without_critic
from pipeline.export.graph import GreedyStep
from pipeline.export.ports import Ports
from pipeline.files import can_write_in, nearest_existing, write_atomically
from pipeline.imports import add_to_path
from pipeline.policy import Policy
from pipeline.runs.checkpoints import Checkpoint, open_checkpoint

EXPORT_FORMAT = 1
_OPSET = 18  # the oldest that torch's exporter writes
_TRACED_BATCH = 2  # an axis of 1 would be taken for a constant


def export_policy(
    run: str | Path, out: str | Path, checkpoint: str | int = "last", role: str | None = None, logits: bool = False
) -> dict[str, Any]:
    """Write a run's greedy policy to the ONNX file `out`, and return the description that is stored in it.

    `run`, `checkpoint` and `role` are as for `load_policy`. `logits` adds the outputs that it takes to sample.
    """
    add_to_path(Path.cwd())
    source, saved = open_checkpoint(run, checkpoint)
    saved = saved.role(role)
    target = Path(out).expanduser()
    _require_writable(target, source)
    has_value = not saved.config.model.critic_has_own_inputs
    policy = Policy(saved if has_value else without_critic(saved))
    ports = Ports(policy.model, masked=saved.mask_source is not None, has_value=has_value, logits=logits)
    description = _describe(saved, ports)
    try:
        with one_thread(), _quietly():
            content = _convert(policy, ports, description)
            differing = differing_output(content, policy, ports)
    except Exception as error:  # torch, onnxscript and onnxruntime share no base class
        raise _not_exportable(saved, _cause_of(error, policy)) from error
    if differing:
        raise _not_exportable(saved, f"under onnxruntime, {differing} is not what the policy gives")
    try:
        write_atomically(target, content)
    except OSError as error:
        raise ConfigError(f"--out {out} cannot be written: {error.strerror}. Choose another place.") from None
    return description


def _require_writable(target: Path, source: Path) -> None:
    """Refuse a target that cannot be written, before the conversion takes its seconds."""
    folder = nearest_existing(target.absolute().parent)
    if not can_write_in(folder):
        raise ConfigError(f"--out {target} cannot be written: {folder} is not a folder that you may write in.")
    if target.is_dir() or (target.exists() and target.samefile(source)):
        what = "a folder" if target.is_dir() else "the checkpoint itself"
        raise ConfigError(f"--out {target} is {what}. Name a file, such as policy.onnx.")


def _describe(saved: Checkpoint, ports: Ports) -> dict[str, Any]:
    env = saved.config.env
    return {
        "format": EXPORT_FORMAT,
        "inputs": [asdict(port) for port in ports.inputs],
        "outputs": [asdict(port) for port in ports.outputs],
        "steps": saved.progress.get("steps", 0),
        **({"role": saved.progress["role"]} if "role" in saved.progress else {}),
        "env": {
            "id": None if env.factory else env.id,
            "factory": env.factory,
            "kwargs": env.kwargs,
            "vector": env.vector,
            "wrappers": env.preset_wrappers + env.wrappers,
        },
    }


def _convert(policy: Policy, ports: Ports, description: dict[str, Any]) -> bytes:
    """Return the ONNX file's content, with `description` in its metadata."""
    examples = made_up_inputs(policy, ports, _TRACED_BATCH, np.random.default_rng(0))
    batch = torch.export.Dim("batch")
    with torch.no_grad():
        program = torch.onnx.export(
            GreedyStep(policy.model, ports).eval(),
            ([torch.from_numpy(values) for values in examples.values()],),
            input_names=[port.name for port in ports.inputs],
            output_names=[port.name for port in ports.outputs],
            dynamic_shapes=([{0: batch} for _ in ports.inputs],),
            opset_version=_OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    # The exporter's notes hold stack traces, with the paths of this machine.
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("metadata_props")
    model.metadata_props.add(key="pipeline", value=json.dumps(description, default=str))
    return model.SerializeToString()


@contextmanager
def _quietly() -> Iterator[None]:
    """Silence the warnings, logs and prints that the exporter makes about its own workings."""
    with ExitStack() as undo:
        undo.enter_context(warnings.catch_warnings(action="ignore"))
        undo.enter_context(redirect_stdout(io.StringIO()))
        undo.enter_context(redirect_stderr(io.StringIO()))
        undo.callback(logging.disable, logging.root.manager.disable)
        logging.disable()
        yield


def _users_classes(config: Config) -> dict[str, str]:
    """Return the import path of each class of the user's that acting runs, by its setting."""
    paths = {
        "model.encoder": (config.model.encoder or {}).get("_target_"),
        "model.memory": (config.model.memory or {}).get("_target_"),
        "algo._target_": config.algo._target_,
    }
    return {setting: path for setting, path in paths.items() if path and not path.startswith("pipeline.")}


def _cause_of(error: BaseException, policy: Policy) -> str:
    """Return the first line of the innermost error, and the line of the user's code that led to it."""
    while error.__cause__:
        error = error.__cause__
    paths = _users_classes(policy.config).values()
    modules = tuple(f"{path.partition(':')[0] if ':' in path else path.rpartition('.')[0]}." for path in paths)
    places = [
        f" (at {frame.f_code.co_filename}:{line})"
        for frame, line in walk_tb(error.__traceback__)
        if f"{frame.f_globals.get('__name__')}.".startswith(modules)
    ]
    first_line = str(error).strip().partition("\n")[0][:300].rstrip(".")
    return f"{type(error).__name__}: {first_line}{''.join(places[-1:])}"


def _not_exportable(saved: Checkpoint, cause: str) -> PipelineError:
    classes = " with ".join(f"{setting}={path}" for setting, path in _users_classes(saved.config).items())
    if classes:
        return PipelineError(
            f"{classes} cannot be exported: {cause}. Have its forward use only torch "
            "operations that ONNX has, on a batch of any size, with no numpy, randomness or branch on a tensor's "
            "values. The checkpoint still loads if the weights keep their names."
        )
    return PipelineError(
        f"The policy cannot be exported with torch {torch.__version__}: {cause}. "
        "Upgrade torch, onnxscript and onnxruntime."
    )
