"""The callbacks of one run: those given in Python, those of the configuration, and the `snapshots` group's."""

import logging
from collections.abc import Iterator, Mapping
from typing import Any

from pipeline.callbacks.base import CallbackList
from pipeline.callbacks.evaluation import EvalCallback
from pipeline.callbacks.factory import CallbackFactory, find_class, flatten
from pipeline.callbacks.flatland import is_flatland_class
from pipeline.callbacks.nesting import refuse_deep_nesting
from pipeline.callbacks.stopping import EvaluationStopper
from pipeline.config.schema import Config
from pipeline.envs.recipe import Recipe
from pipeline.errors import ConfigError
from pipeline.trajectories.hooks import EpisodeCallbacks
from pipeline.trajectories.recorder import TrajectorySnapshotCallbacks

log = logging.getLogger(__name__)


def select_callbacks(config: Config, recipe: Recipe, given: Any = None) -> CallbackList:
    """Build and check a run's callbacks. `given` are those passed in Python."""
    refuse_deep_nesting([given, config.callbacks])
    callbacks = CallbackFactory.get_callbacks([given, config.callbacks, *_recorder(config)])
    evaluations = [callback for callback in callbacks.with_nested() if isinstance(callback, EvalCallback)]
    for attribute in ("log_path", "best_model_save_path"):
        if len({getattr(evaluation, attribute) for evaluation in evaluations}) < len(evaluations):
            raise ConfigError(f"Two EvalCallbacks would write the same files. Give each its own {attribute}.")
    for evaluation in evaluations:
        evaluation.adopt_stoppers([])
    if len(evaluations) == 1:
        # Hydra's list is flat, so a stopper that is selected beside the evaluation joins it.
        stoppers = [callback for callback in callbacks.callbacks if isinstance(callback, EvaluationStopper)]
        evaluations[0].adopt_stoppers(stoppers)
        callbacks.callbacks = [callback for callback in callbacks.callbacks if callback not in stoppers]
    everyone = list(callbacks.with_nested())
    for callback in everyone:
        callback._link_to_others(everyone)
    for callback in everyone:
        callback.check_before_run(config, recipe)
    return callbacks


def select_episode_callbacks(config: Config) -> list[EpisodeCallbacks]:
    """Build only the configuration's episode callbacks, for use after training.

    An id that the training script registered may be unknown by then, and is left out with a warning.
    """
    specs = []
    for spec in flatten(config.callbacks):
        try:
            found = find_class(str(spec.get("id")) if isinstance(spec, Mapping) else str(spec))
        except ConfigError as error:
            log.warning("A callback is left out. %s", error)
            continue
        if isinstance(found, type) and (issubclass(found, EpisodeCallbacks) or is_flatland_class(found)):
            specs.append(spec)
    return CallbackFactory.get_callbacks([*specs, *_recorder(config)]).episode_callbacks


def _recorder(config: Config) -> Iterator[TrajectorySnapshotCallbacks]:
    """Yield the recorder that the `snapshots` group asks for, if it asks for one."""
    snapshots = config.snapshots
    if snapshots.interval:
        yield TrajectorySnapshotCallbacks(
            snapshot_interval=snapshots.interval, envs=snapshots.envs, max_megabytes=snapshots.max_megabytes
        )
