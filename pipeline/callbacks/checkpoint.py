"""Checkpoints during a run."""

import os
from pathlib import Path
from typing import Any

from pipeline.callbacks.base import BaseCallback
from pipeline.callbacks.events import Every
from pipeline.config.arguments import optional_path, whole_number
from pipeline.errors import ConfigError
from pipeline.files import SET_ASIDE, set_aside
from pipeline.runs.folder import RunFolder, checkpoint_name


class CheckpointCallback(BaseCallback):
    """Writes `<name_prefix>_<steps>_steps.safetensors` every `save_freq` steps.

    `keep_last` deletes only files that this callback wrote. Another run's file of the same name is set aside.
    """

    def __init__(
        self,
        save_freq: int,
        save_path: str | Path | None = None,
        name_prefix: str = "rl_model",
        save_replay_buffer: bool = False,
        verbose: int = 0,
        keep_last: int | None = None,
    ) -> None:
        super().__init__(verbose)
        if save_replay_buffer:
            raise ConfigError("save_replay_buffer=true is not needed: a run saves its replay by itself. Use false.")
        if not name_prefix or "/" in str(name_prefix):
            raise ConfigError(
                f"name_prefix={name_prefix} cannot start a file's name. Give a word. Put folders in save_path."
            )
        self.save_freq = whole_number("save_freq", save_freq, least=0)
        self.save_path = optional_path("save_path", save_path)
        self.name_prefix = name_prefix
        self.keep_last = None if keep_last is None else whole_number("keep_last", keep_last, least=1)

    def _init_callback(self) -> None:
        self._every = Every(self.save_freq, self)
        self._folder = self.save_path or RunFolder(self.agent.run_dir).checkpoints
        self._written: list[str] = []

    def checkpoint_state(self) -> Any:
        return self._written if self.keep_last else None

    def restore_checkpoint_state(self, state: Any) -> None:
        self._written = [Path(name).name for name in state]

    def _on_step(self) -> bool:
        self._prune(spare=0)
        if self._every.is_due():
            self._save(checkpoint_name(self.num_time_steps, self.name_prefix))
        return True

    def _save(self, name: str) -> None:
        before = self._written
        # The list is updated before the save, because the checkpoint stores it.
        self._written = [*(other for other in before if other != name), name]
        try:
            if self._is_anothers(name):
                self.logger.warning("%s is not this run's. It is moved to %s/.", self._folder / name, SET_ASIDE)
                set_aside(self._folder / name)
            self.agent.save(self._folder / name)
        except OSError as error:
            self._written = before
            self.logger.warning("%s was not written: %s. Earlier checkpoints are kept.", name, error.strerror)
            return
        if self.verbose:
            self.logger.info("Saved %s", self._folder / name)
        # Where the new checkpoint is of use only after this round, one more of the old ones stays until then.
        self._prune(spare=1 if self.agent.resumes_between_rounds else 0)

    def _prune(self, spare: int) -> None:
        """Delete all but the newest `keep_last + spare` checkpoints, and the one that a resume would need."""
        if not self.keep_last:
            return
        for name in self._written[: -(self.keep_last + spare)]:
            if self._is_anothers(name) or self.agent.discard_checkpoint(self._folder / name):
                self._written.remove(name)

    def _is_anothers(self, name: str) -> bool:
        path = self._folder / name
        return self.save_path is not None and os.path.lexists(path) and not self.agent.identity.wrote(path)
