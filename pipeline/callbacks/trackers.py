"""Sending the rows of metrics to TensorBoard and to Weights & Biases."""

import dataclasses
import os
import socket
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from pipeline.callbacks.base import BaseCallback
from pipeline.config.arguments import optional_path
from pipeline.config.schema import Config
from pipeline.envs.recipe import Recipe
from pipeline.imports import require_extra

_STEPS = "steps"
_EVAL = "Eval/"
_EVAL_STEPS = "Eval/steps"  # a score belongs at the step whose weights earned it


class TensorBoardCallback(BaseCallback):
    """Writes each row of metrics to a TensorBoard event file, by default in the run's `tensorboard/`."""

    def __init__(self, log_dir: str | Path | None = None) -> None:
        super().__init__()
        self.log_dir = optional_path("log_dir", log_dir)
        self._writer: Any = None

    def _on_training_start(self) -> None:
        # torch's SummaryWriter would add a thread, and import TensorFlow if it found it.
        from tensorboard.compat.proto.event_pb2 import Event, SessionLog
        from tensorboard.summary.writer.record_writer import RecordWriter

        folder = self.log_dir or self.agent.run_dir / "tensorboard"
        folder.mkdir(parents=True, exist_ok=True)
        name = f"events.out.tfevents.{time.time():.0f}.{socket.gethostname()}.{os.getpid()}"
        self._event = Event
        self._writer = RecordWriter((folder / name).open("ab"))
        self._writer.write(Event(wall_time=time.time(), file_version="brain.Event:2").SerializeToString())
        # This makes TensorBoard drop what a killed start logged after the checkpoint that this one goes on from.
        start = Event(step=self.num_time_steps + 1, session_log=SessionLog(status=SessionLog.START))
        self._writer.write(start.SerializeToString())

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
                event.summary.value.add(tag=name, simple_value=value)
        with suppress(OSError):  # a full disk, of which metrics.jsonl has warned
            for event in events.values():
                self._writer.write(event.SerializeToString())
            self._writer.flush()

    def _on_training_end(self) -> None:
        if self._writer is not None:
            with suppress(OSError):
                self._writer.close()
            self._writer = None


class WandbCallback(BaseCallback):
    """Sends each row of metrics to Weights & Biases.

    `mode=offline` suits nodes with no network. `name` defaults to the run folder's.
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
        self._continued: dict[str, Any] = {}

    def checkpoint_state(self) -> Any:
        return self._continued.get("id")

    def restore_checkpoint_state(self, state: Any) -> None:
        self._continued = {"id": state, "resume": "allow"}

    def _on_training_start(self) -> None:
        import wandb

        run_dir = self.agent.run_dir
        config = dataclasses.asdict(self.agent.config)
        settings = self._settings | self._continued
        self._run = wandb.init(dir=run_dir, name=self._name or run_dir.name, config=config, **settings)
        self._continued = {"id": self._run.id}
        self._defined = {_STEPS, _EVAL_STEPS}
        self._callers_error = sys.exception()  # a script may train inside an `except` block, to try again

    def _on_step(self) -> bool:
        return True

    def _on_metrics(self, metrics: dict[str, float]) -> None:
        if self._run is None:
            return
        for name in metrics.keys() - self._defined:  # by name, since "*" and "Eval/*" would overlap
            self._run.define_metric(name, step_metric=_EVAL_STEPS if name.startswith(_EVAL) else _STEPS)
            self._defined.add(name)
        self._run.log(dict(metrics))

    def _on_training_end(self) -> None:
        if self._run is not None:
            error = sys.exception()  # a signal raises something that is not an `Exception`
            has_failed = isinstance(error, Exception) and error is not self._callers_error
            self._run.finish(exit_code=1 if has_failed else 0)
            self._run = None
