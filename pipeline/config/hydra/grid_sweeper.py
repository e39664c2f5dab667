"""Hydra's basic sweeper, with folders that are named by what varies."""

from collections.abc import Sequence
from typing import Any

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper

from pipeline.config.hydra.grammar import key_of, parse_overrides
from pipeline.config.hydra.job_folders import JobFolders


class GridSweeper(BasicSweeper):
    """The sweeper behind `pipeline train -m`, unless another is chosen."""

    def sweep(self, arguments: list[str]) -> Any:
        assert self.config is not None and self.hydra_context is not None
        last = {key_of(override): override for override in (*self._parse_config(), *arguments)}
        self._varied = [key for key, override in last.items() if parse_overrides([override])[0].is_sweep_override()]
        self._folders = JobFolders(self.config, self.hydra_context)
        return super().sweep(arguments)

    def get_job_batch(self) -> Sequence[Sequence[str]]:
        return self._folders.assign(super().get_job_batch(), self._varied)
