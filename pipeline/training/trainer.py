"""The first rank's training, from the callbacks' start to the last checkpoint."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from typing import Any

from pipeline.callbacks import CallbackList, state
from pipeline.runs.by_role import by_place
from pipeline.runs.checkpoints import weights_sha256
from pipeline.runs.resume import Ending
from pipeline.runs.summary import Result
from pipeline.training.agent import RunningAgent
from pipeline.training.checkpointer import Checkpointer
from pipeline.training.loop import training_loop
from pipeline.training.metrics_log import MetricsLog
from pipeline.training.observers import Reporter, TrainingEnded
from pipeline.training.rank_sync import RankSync


class Trainer:
    """Runs the training loop between the callbacks' first and last hooks, and fills the result in."""

    def __init__(
        self,
        *,
        ranks: RankSync,
        observer: Reporter,
        agent: RunningAgent,
        callbacks: CallbackList,
        callback_states: Mapping[str, Any],  # from the checkpoint that the run goes on from
        metrics: MetricsLog,
        checkpointer: Checkpointer,
        restarts: Callable[[], int],
        begin_collecting: Callable[[], object],
        graphs: Callable[[], dict[str, str]],
    ) -> None:
        self._ranks = ranks
        self._observer = observer
        self._agent = agent
        self._callbacks = callbacks
        self._callback_states = callback_states
        self._metrics = metrics
        self._checkpointer = checkpointer
        self._restarts = restarts
        self._begin_collecting = begin_collecting
        self._graphs = graphs

    def train(self) -> Ending:
        """Train until the run is finished or stopped. Any other ending is an exception."""
        callbacks = self._callbacks
        callbacks.init_callback(self._agent)
        state.restore(callbacks, self._callback_states)
        with ExitStack() as at_the_end:
            at_the_end.callback(callbacks.on_training_end)
            callbacks.on_training_start({"total_time_steps": self._agent.config.total_steps}, {})
            at_the_end.callback(self._metrics.report)
            self._begin_collecting()
            try:
                training_loop(self._ranks, self._observer)
            except TrainingEnded as ended:
                self._metrics.stop_clock()
                callbacks.collect_background(wait=True)
                return ended.ending

    def finish(self, result: Result) -> None:
        """Fill the result in and write the last checkpoint, however training has ended."""
        metrics = self._metrics
        metrics.stop_clock()
        result.steps = metrics.steps
        result.episodes = metrics.episodes.count
        result.restarts = self._restarts()
        result.graphs = self._graphs()
        result.seconds = metrics.seconds
        result.steps_per_second = metrics.steps_per_second
        result.mean_return = metrics.episodes.mean_return
        result.roles = {role: tally.summary() for role, tally in metrics.episodes.roles.items()} or None
        result.weights_sha256 = weights_sha256(by_place(model.state_dict() for model in self._agent.models.values()))
        self._checkpointer.save_last()
