"""Sending the rows of metrics to TensorBoard and to Weights & Biases."""

import dataclasses
import hashlib
import os
import socket
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pipeline.callbacks.base import BaseCallback
from pipeline.callbacks.tensorboard_layout import layout_summary
from pipeline.config.arguments import optional_path
from pipeline.config.schema import Config
from pipeline.envs.recipe import Recipe
from pipeline.errors import ConfigError
from pipeline.files import is_out_of_room
from pipeline.imports import require_extra

_STEPS = "steps"
_EVAL = "Eval/"
_EVAL_STEPS = "Eval/steps"  # a score belongs at the step whose weights earned it
_VIDEO = "video"
_LONGEST_NAME = 60  # characters, each of up to four of the 255 bytes that a folder's name may have


def _as_utf_8(text: str) -> str:
    """Return text with escapes for the bytes that were not UTF-8, which the trackers' formats refuse."""
    return text.encode(errors="backslashreplace").decode()


class TensorBoardCallback(BaseCallback):
    """Writes each row of metrics to a TensorBoard event file, by default in the run's `tensorboard/`.

    A `log_dir` outside the run folder may be shared, so each run gets a subfolder of it.
    """

    def __init__(self, log_dir: str | Path | None = None) -> None:
        super().__init__()
        self.log_dir = optional_path("log_dir", log_dir)
        self._writer: Any = None

    def _on_training_start(self) -> None:
        # torch's SummaryWriter would add a thread, and import TensorFlow if it found it.
        from tensorboard.compat.proto.event_pb2 import Event, SessionLog
        from tensorboard.summary.writer.record_writer import RecordWriter

        folder = self._folder()
        name = f"events.out.tfevents.{time.time():.0f}.{socket.gethostname()}.{os.getpid()}"
        self._event = Event
        # This makes TensorBoard drop what a killed start logged after the checkpoint that this one goes on from.
        start = Event(step=self.num_time_steps + 1, session_log=SessionLog(status=SessionLog.START))
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._writer = RecordWriter((folder / name).open("ab"))
            self._writer.write(Event(wall_time=time.time(), file_version="brain.Event:2").SerializeToString())
            self._writer.write(start.SerializeToString())
            self._writer.write(Event(summary=layout_summary()).SerializeToString())
        except OSError as error:
            if not is_out_of_room(error):
                raise ConfigError(f"Cannot write to {folder}: {error.strerror}. Choose another log_dir.") from None
            self.logger.warning("TensorBoard gets no curves in %s: %s. Make room on its disk.", folder, error.strerror)

    def _folder(self) -> Path:
        run_dir = self.agent.run_dir.resolve()
        if self.log_dir is None:
            return run_dir / "tensorboard"
        if self.log_dir.resolve().is_relative_to(run_dir):
            return self.log_dir
        # The jobs of two sweeps have the same names, and differ only in their paths.
        digest = hashlib.sha256(os.fsencode(run_dir)).hexdigest()[:8]
        return self.log_dir / f"{_as_utf_8(run_dir.name)[:_LONGEST_NAME]}_{digest}"

    def _on_step(self) -> bool:
        return True

    def _on_metrics(self, metrics: dict[str, float]) -> None:
        if self._writer is None:
            return
        events: dict[int, Any] = {}
        for name, value in metrics.items():
            if name not in (_STEPS, _EVAL_STEPS):
                step = int(metrics.get(_EVAL_STEPS, metrics[_STEPS]) if name.startswith(_EVAL) else metrics[_STEPS])
                event = events.setdefault(step, self._event(wall_time=time.time(), step=step))
                event.summary.value.add(tag=_as_utf_8(name), simple_value=value)
        self._write(events.values())

    def _on_video(self, path: Path, steps: int) -> None:
        if self._writer is not None:
            event = self._event(wall_time=time.time(), step=steps)
            event.summary.value.add(tag=_VIDEO).image.encoded_image_string = path.read_bytes()
            self._write([event])

    def _write(self, events: Iterable[Any]) -> None:
        with suppress(OSError):  # a full disk, of which metrics.jsonl has warned
            for event in events:
                self._writer.write(event.SerializeToString())
            self._writer.flush()

    def _on_training_end(self) -> None:
        if self._writer is not None:
            with suppress(OSError):
                self._writer.close()
            self._writer = None


class WandbCallback(BaseCallback):
    """Sends each row of metrics to Weights & Biases.

    `mode=offline` suits nodes with no network. `name` defaults to the run folder's. If the caller has a W&B run open,
    the rows go to that one, and it stays open.
    """

    def __init__(
        self,
        project: str = "pipeline",
        entity: str | None = None,
        name: str | None = None,
        group: str | None = None,
        tags: list[str] | None = None,
        mode: str | None = None,
    ) -> None:
        super().__init__()
        self._settings: dict[str, Any] = {
            "project": project,
            "entity": entity,
            "group": group,
            "tags": tags,
            "mode": mode,
        }
        self._name = name
        self._run: Any = None

    def check_before_run(self, config: Config, recipe: Recipe) -> None:
        require_extra("wandb", "wandb", "WandbCallback")

    def _init_callback(self) -> None:
        self._online_id: str | None = None  # of the run on the server, which a resume continues

    def checkpoint_state(self) -> Any:
        return self._online_id

    def restore_checkpoint_state(self, state: Any) -> None:
        self._online_id = state

    def _on_training_start(self) -> None:
        import wandb

        self._owns_run = wandb.run is None
        self._run = self._open_run() if self._owns_run else wandb.run
        self._defined = {_STEPS, _EVAL_STEPS}
        self._callers_error = sys.exception()  # a script may train inside an `except` block, to try again

    def _open_run(self) -> Any:
        import wandb

        settings = dict(self._settings)
        # W&B cannot resume offline. It would begin another run with that id, and `wandb sync` would keep only one.
        mode = settings["mode"] or wandb.setup().settings.mode
        if self._online_id and mode not in ("offline", "dryrun"):
            settings |= {"id": self._online_id, "resume": "allow"}
        run_dir = self.agent.run_dir
        name = self._name or _as_utf_8(run_dir.name)
        run = wandb.init(dir=run_dir, name=name, config=dataclasses.asdict(self.agent.config), **settings)
        if not (run.offline or run.disabled):
            self._online_id = run.id
        return run

    def _on_step(self) -> bool:
        return True

    def _on_metrics(self, metrics: dict[str, float]) -> None:
        if self._run is None:
            return
        for name in metrics.keys() - self._defined:  # by name, since "*" and "Eval/*" would overlap
            self._run.define_metric(name, step_metric=_EVAL_STEPS if name.startswith(_EVAL) else _STEPS)
            self._defined.add(name)
        self._run.log(dict(metrics))

    def _on_video(self, path: Path, steps: int) -> None:
        import wandb

        if self._run is not None:
            self._run.log({_VIDEO: wandb.Video(str(path), format="gif"), f"{_VIDEO}_steps": steps})

    def _on_training_end(self) -> None:
        if self._run is not None and self._owns_run:
            error = sys.exception()  # a signal raises something that is not an `Exception`
            has_failed = isinstance(error, Exception) and error is not self._callers_error
            self._run.finish(exit_code=1 if has_failed else 0)
        self._run = None
