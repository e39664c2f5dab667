"""What goes into a checkpoint."""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from pipeline.errors import WorkerError
from pipeline.runs.checkpoints import Checkpoint
from pipeline.training.env_calls import EnvCalls
from pipeline.training.live_settings import LiveSettings
from pipeline.training.metrics_log import MetricsLog
from pipeline.training.policies import Policies
from pipeline.training.signals import Interrupted


class RunState:
    """Captures a running run as a `Checkpoint`."""

    def __init__(
        self,
        *,
        policies: Policies,
        settings: LiveSettings,
        fixed_fields: Mapping[str, Any],  # for the progress of every checkpoint
        metrics: MetricsLog,
        calls: EnvCalls,
        mode_state: Callable[[], tuple[dict[str, Any], dict[str, Tensor]]],
        save_replay: Callable[[bool], Mapping[str, Tensor]],  # given whether the checkpoint is resumable
        restarts: Callable[[], int],
    ) -> None:
        self._policies = policies
        self._settings = settings
        self._fixed_fields = fixed_fields
        self._metrics = metrics
        self._calls = calls
        self._mode_state = mode_state
        self._save_replay = save_replay
        self._restarts = restarts

    @property
    def steps(self) -> int:
        return self._policies.steps

    @property
    def updates(self) -> int:
        return self._policies.updates

    def policy_only(self, roles: Collection[str | None] | None = None) -> Checkpoint:
        """Capture the weights of some roles or of all, without what only a resume needs."""
        return self._checkpoint({}, with_optimizer=False, roles=roles)

    def whole(self, fields: Mapping[str, Any], with_mode: bool, is_resumable: bool) -> Checkpoint:
        """Capture all that a resume needs, with further `fields` in the progress.

        `is_resumable` says that the run would go on from this checkpoint, so its files of replay are kept for it.
        """
        mode_fields: dict[str, Any] = {}
        tensors: dict[str, Tensor] = {}
        if with_mode:
            with suppress(WorkerError, Interrupted):  # a rank is lost, and the weights are still worth saving
                mode_fields, tensors = self._mode_state()
                tensors |= self._save_replay(is_resumable)
        calls = self._calls.to_bytes()
        if calls:
            tensors["calls"] = torch.frombuffer(bytearray(calls), dtype=torch.uint8)
        progress = {
            **self._metrics.episodes.stored(),
            "seconds": self._metrics.seconds,
            "restarts": self._restarts(),
            "live_settings": self._settings.to_store(),
            **fields,
            **mode_fields,
        }
        return replace(self._checkpoint(progress, with_optimizer=True), resume=tensors)

    def _checkpoint(
        self, fields: Mapping[str, Any], with_optimizer: bool, roles: Collection[str | None] | None = None
    ) -> Checkpoint:
        common = {"steps": self.steps, **self._fixed_fields}
        progress = {**common, "updates": self.updates, **fields}
        if self._policies.lead.role is None:
            return self._policies.lead.checkpoint(progress, with_optimizer)
        chosen = [policy for policy in self._policies if roles is None or policy.role in roles]
        by_role = {str(policy.role): policy.checkpoint(common, with_optimizer) for policy in chosen}
        return Checkpoint.of_roles(self._settings.launched, by_role, progress)
