"""What goes into a checkpoint."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor

from pipeline.errors import WorkerError
from pipeline.runs.checkpoints import Checkpoint
from pipeline.training.env_calls import EnvCalls
from pipeline.training.live_settings import LiveSettings
from pipeline.training.metrics_log import MetricsLog
from pipeline.training.policy_runtime import PolicyRuntime
from pipeline.training.signals import Interrupted


class RunState:
    """Captures a running run as a `Checkpoint`, which holds one policy."""

    def __init__(
        self,
        *,
        policy: PolicyRuntime,
        settings: LiveSettings,
        mask_source: str | None,
        fixed_fields: Mapping[str, Any],  # for the progress of every checkpoint
        metrics: MetricsLog,
        calls: EnvCalls,
        mode_state: Callable[[], tuple[dict[str, Any], dict[str, Tensor]]],
        save_replay: Callable[[bool], Mapping[str, Tensor]],  # given whether the checkpoint is resumable
        restarts: Callable[[], int],
    ) -> None:
        self._policy = policy
        self._settings = settings
        self._mask_source = mask_source
        self._fixed_fields = fixed_fields
        self._metrics = metrics
        self._calls = calls
        self._mode_state = mode_state
        self._save_replay = save_replay
        self._restarts = restarts

    @property
    def steps(self) -> int:
        return self._policy.progress.steps

    @property
    def updates(self) -> int:
        return self._policy.progress.updates

    def policy_only(self) -> Checkpoint:
        """Capture the weights, without what only a resume needs."""
        return self._checkpoint({}, {}, {})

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
        episodes = self._metrics.episodes
        progress = {
            "episodes": episodes.count,
            "seconds": self._metrics.seconds,
            "recent_returns": list(episodes.recent_returns),
            "restarts": self._restarts(),
            "live_settings": self._settings.to_store(),
            **fields,
            **mode_fields,
        }
        return self._checkpoint(self._policy.algorithm.state_dict(), progress, tensors)

    def _checkpoint(
        self, algorithm: dict[str, Tensor], progress: dict[str, Any], resume: dict[str, Tensor]
    ) -> Checkpoint:
        model = self._policy.algorithm.model
        return Checkpoint(
            config=self._settings.launched,
            observation_space=model.spec.observation_space,
            action_space=model.spec.action_space,
            model=model.state_dict(),
            optimizer=algorithm,
            progress={"steps": self.steps, "updates": self.updates, **progress, **self._fixed_fields},
            mask_source=self._mask_source,
            resume=resume,
        )
