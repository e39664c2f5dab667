"""Videos of the policy during a run. `pipeline play` draws them, in a process of its own."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import IO, NamedTuple

from pipeline.callbacks.base import BaseCallback
from pipeline.callbacks.events import Every
from pipeline.config.arguments import flag, whole_number
from pipeline.config.schema import Config
from pipeline.envs.recipe import Recipe
from pipeline.imports import require_extra

_WEIGHTS = ".video_weights.safetensors"  # in the run's own folder, where `pipeline play` finds its environment
_LOWEST_PRIORITY = 19
_STOP_SECONDS = 3.0


class _Recording(NamedTuple):
    steps: int
    path: Path
    process: subprocess.Popen[bytes]
    errors: IO[bytes]


class VideoCallback(BaseCallback):
    """Records one episode every `video_freq` steps, as a GIF in the run's `videos/`, and gives it to the trackers.

    Training does not wait: a video that falls due while another is being drawn begins once that one is done.
    """

    def __init__(self, video_freq: int = 100_000, max_steps: int = 500, deterministic: bool = True) -> None:
        super().__init__()
        self.video_freq = whole_number("video_freq", video_freq, least=1)
        self.max_steps = whole_number("max_steps", max_steps, least=1)
        self.deterministic = flag("deterministic", deterministic)
        self._recording: _Recording | None = None

    def check_before_run(self, config: Config, recipe: Recipe) -> None:
        require_extra("video", "PIL", "VideoCallback")

    def _init_callback(self) -> None:
        self._every = Every(self.video_freq, self)
        self._is_due = False
        self._has_failed = False

    def _on_step(self) -> bool:
        self._is_due |= self._every.is_due()
        self.collect_background()
        if self._is_due and not (self._recording or self._has_failed):
            self._is_due = False
            try:
                self._recording = self._start()
            except OSError as error:
                self.logger.warning("The video at %d steps is left out: %s.", self.num_time_steps, error.strerror)
        return True

    def _collect_background(self, wait: bool) -> bool:
        recording = self._recording
        if recording is None or not (wait or recording.process.poll() is not None):
            return True
        if wait:
            self.agent.wait_until(lambda: recording.process.poll() is not None)
        self._recording = None
        with recording.errors as errors:
            if recording.path.exists():
                self.agent.record_video(recording.path, recording.steps)
            else:
                self._has_failed = True
                errors.seek(0)
                cause = errors.read().decode(errors="replace").strip().rpartition("\n")[2]
                self.logger.warning("No video could be drawn, and this start tries no more. %s", cause)
        return True

    def _on_training_end(self) -> None:
        if self._recording:  # only after a signal or a failure, which leave no time for it
            _, _, process, errors = self._recording
            self._recording = None
            errors.close()
            process.terminate()
            try:
                process.wait(_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                process.kill()
        (self.agent.run_dir / _WEIGHTS).unlink(missing_ok=True)

    def _start(self) -> _Recording:
        path = self.agent.run_dir / "videos" / f"{self.num_time_steps}_steps.gif"
        path.parent.mkdir(exist_ok=True)
        path.unlink(missing_ok=True)  # a killed start's
        weights = self.agent.save_policy(self.agent.run_dir / _WEIGHTS)
        command = [sys.executable, "-m", "pipeline", "play", weights, "--video", path, f"--max-steps={self.max_steps}"]
        errors = tempfile.TemporaryFile()  # noqa: SIM115
        process = subprocess.Popen(
            [*map(str, command), *([] if self.deterministic else ["--sample"])],
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=errors,
        )
        os.setpriority(os.PRIO_PROCESS, process.pid, min(_LOWEST_PRIORITY, os.nice(0) + 5))
        return _Recording(self.num_time_steps, path, process, errors)
