"""Finding out, at a run's start, whether it is one of several ranks."""

import logging
from collections.abc import Collection
from contextlib import ExitStack, suppress
from pathlib import Path

from pipeline.config.changes import changes
from pipeline.config.schema import Config
from pipeline.ranks.collective import Collective
from pipeline.ranks.launch import Launch, find_launch
from pipeline.training.signals import StopSignals

log = logging.getLogger(__name__)

_apart: set[Launch] = set()  # tasks that have once differed go at their own pace, and do not wait for each other again


def join_ranks(
    config: Config, volatile: Collection[str], run_dir: Path, signals: StopSignals, stack: ExitStack
) -> tuple[Collective, Path]:
    """Return the run's ranks and their folder. Tasks that were given different settings are different runs."""
    launch = find_launch() if config.topology.distributed else None
    if launch is None or launch in _apart:
        return Collective(), run_dir
    from pipeline.ranks.torch_collective import TorchCollective  # it imports torch

    with ExitStack() as attempt:
        collective = attempt.enter_context(TorchCollective(launch, config.recovery.timeout_seconds, signals.check))
        configs, folders = zip(*collective.gather((config, run_dir)), strict=True)
        ignored = {"topology", "device", "callbacks", *volatile}
        differing = {key for other in configs for key in changes(configs[0], other, ignored)}
        # torchrun is only ever used to train together, and there each rank makes up its own default folder.
        if launch.by_slurm and len(set(folders)) > 1:
            differing.add("hydra.run.dir")
        if differing:
            keys = ", ".join(sorted(differing))
            log.warning("The %d tasks differ in %s, so each trains alone.", collective.size, keys)
            _apart.add(launch)
            return Collective(), run_dir
        stack.enter_context(attempt.pop_all())
    if run_dir != folders[0]:
        with suppress(OSError):
            run_dir.rmdir()  # Hydra has made it
    return collective, folders[0]
