"""What the doctor does with an environment. All of it runs in a worker process, which imports no torch."""

import itertools
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pipeline.config.schema import Config
from pipeline.envs.actions import ActionCodec
from pipeline.envs.faults import Fault
from pipeline.envs.games import GameEnvs
from pipeline.envs.group import EnvGroup
from pipeline.envs.kinds import build_group, require_distinct
from pipeline.envs.probe import EnvFacts, probe
from pipeline.envs.random_episode import play_at_random
from pipeline.envs.recipe import Recipe
from pipeline.envs.shared_world import require_separate_worlds
from pipeline.errors import EnvError, PipelineError
from pipeline.processes.protocol import Worker
from pipeline.trajectories.hooks import Hooks
from pipeline.trajectories.recorder import TrajectorySnapshotCallbacks
from pipeline.trajectories.replay import Player
from pipeline.trajectories.trajectory import Trajectory
from pipeline.transport.blocks import Block
from pipeline.transport.gauges import CURSOR, ROWS, open_gauge
from pipeline.transport.semaphores import SemaphoreAddress

_MOST_STEPS = 500  # of a group, for timing
_MOST_SECONDS = 1.0
_RECORDED_STEPS = 60
_SNAPSHOT_INTERVAL = 2


class Timing(NamedTuple):
    steps: int  # of single environments
    episodes: int  # that ended
    seconds: float
    slowest_seconds: float  # of one step of the group
    files_per_env: float
    episode_steps: float  # their mean length is at least this: episodes that were still open count as ended


class Restoration(NamedTuple):
    snapshot_bytes: int
    why_not_from_state: str | None
    why_not_by_replay: str | None  # tried only if the state did not do


@dataclass(frozen=True)
class TrialsJob:
    config: Config
    doorbell: SemaphoreAddress
    gauge: Block

    def build(self, owner: ExitStack) -> "Trials":
        return Trials(self.config, open_gauge(self.gauge))


class Trials(Worker):
    """A worker whose requests are functions of itself. While it is stepping a group, its gauge's ROWS is not 0."""

    def __init__(self, config: Config, gauge: np.ndarray) -> None:
        self._recipe = Recipe.from_config(config.env)
        self._seed = config.seed
        self._gauge = gauge

    def step(self) -> bool:
        return False

    def answer(self, request: Callable[["Trials"], Any]) -> Any:
        try:
            return request(self)
        except PipelineError as error:  # raised here, it would end a process that is fit for the next trial
            return error

    def probe(self) -> EnvFacts:
        return probe(self._recipe, self._seed)

    def apply(self, check: Callable[[Recipe, EnvFacts, int], EnvFacts], facts: EnvFacts) -> EnvFacts:
        return check(self._recipe, facts, self._seed)

    def step_side_by_side(self, facts: EnvFacts, steps: int, seconds: float) -> bool:
        return require_separate_worlds(self._recipe, facts, self._seed, steps, seconds)

    def time_steps(self, facts: EnvFacts, size: int) -> Timing:
        """Time random legal actions, through an actor's own groups and so with all of its checks."""
        with ExitStack() as owner:
            files_before = _open_files()
            group = build_group(self._recipe, facts, range(size), self._seed, owner, cursor=self._gauge[CURSOR:])
            require_distinct([group])
            if isinstance(group, GameEnvs):
                turns = _game_steps(group, self._seed)
            else:
                turns = _group_steps(group, _random_actions(ActionCodec(facts.action_space), self._seed))
            durations: list[float] = []
            steps = 0
            episodes = 0
            try:
                next(turns)  # the first reset, which may take as long as a build
                files = _open_files() - files_before
                deadline = time.monotonic() + _MOST_SECONDS
                while len(durations) < 2 or (len(durations) < _MOST_STEPS and time.monotonic() < deadline):
                    self._gauge[ROWS] += 1
                    seconds, stepped, ended = next(turns)
                    durations.append(seconds)
                    steps += stepped
                    episodes += ended
            except Fault as fault:
                raise EnvError(
                    f"Environment {fault.index} ({group.name}), after {len(durations)} step(s): {fault}"
                ) from None
            finally:
                self._gauge[ROWS] = 0
        # Rounded down for single environments, as what is over belongs to the process.
        files_per_env = files / size if facts.vector else files // size
        return Timing(steps, episodes, sum(durations), max(durations), files_per_env, steps / (episodes + size))

    def record(self, facts: EnvFacts, folder: Path) -> None:
        """Record the start of one episode, with the recorder that `snapshots=` adds."""
        hooks = Hooks((TrajectorySnapshotCallbacks(snapshot_interval=_SNAPSHOT_INTERVAL),), folder)
        with closing(hooks.attach(self._recipe.build_single(0), self._recipe, 0, lambda _: None)) as env:
            deadline = time.monotonic() + _MOST_SECONDS
            for step, _ in enumerate(play_at_random(env, facts, self._seed % 2**30)):
                if step == _RECORDED_STEPS or (step > _SNAPSHOT_INTERVAL and time.monotonic() > deadline):
                    break

    def restore(self, folder: Path) -> Restoration:
        """Restore the episode from the middle of what `record` left."""
        records = Trajectory.find(folder)
        step = records[0].latest_snapshot_step(len(records[0]) // 2) if records else None
        if step is None:
            raise EnvError("No snapshot was kept, as one is too large or the disk is full. Save less in each.")
        record = records[0]
        snapshot = record.snapshot(step)

        def failure(from_state: bool) -> str | None:
            try:
                with closing(Player(record, snapshot if from_state else None)) as player:
                    player.play_to(len(record))
            except Exception as error:  # a half-restored simulator may raise anything
                if difference := getattr(error, "difference", None):
                    return f"{difference.field} differs at step {difference.step}"
                cause = error.__cause__ or error
                return str(cause) if isinstance(cause, PipelineError) else f"it raises {cause!r}"
            return None

        why_not = "its state cannot be pickled" if snapshot.env_state is None else failure(from_state=True)
        return Restoration(record.snapshot_path(step).stat().st_size, why_not, why_not and failure(from_state=False))


Choose = Callable[[int, np.ndarray | None], np.ndarray]  # agents, and their masks -> [agents, size] flat actions
Steps = Iterator[tuple[float, int, int]]  # the seconds, steps and ended episodes of each; the first is the reset


def _random_actions(codec: ActionCodec, seed: int) -> Choose:
    random = np.random.default_rng(seed)
    ends = np.cumsum(codec.choice_counts, dtype=int)

    def choose(agents: int, masks: np.ndarray | None) -> np.ndarray:
        scores = (1 + random.random((agents, sum(codec.choice_counts)))) * (1 if masks is None else masks)
        choices = [part.argmax(1) for part in np.split(scores, ends, axis=1)[:-1]]
        return np.column_stack([*choices, random.uniform(-1, 1, (agents, codec.continuous_size))]).astype(np.float32)

    return choose


def _group_steps(group: EnvGroup, choose: Choose) -> Steps:
    observed = group.reset()
    size = len(group.numbers)
    yield 0.0, 0, 0
    while True:
        actions = choose(size, observed.masks)
        started = time.perf_counter()
        outcome = group.step(actions)
        yield time.perf_counter() - started, size, int(outcome.ended.sum())
        observed = outcome.observations


def _game_steps(games: GameEnvs, seed: int) -> Steps:
    choosers = {codec: _random_actions(codec.actions, seed) for codec in games.codecs}
    turns = [games.reset(index, 0)[0] for index in games.numbers]
    episodes = itertools.count(1)
    yield 0.0, 0, 0
    while True:
        seconds = 0.0
        ended = 0
        for index, turn in enumerate(turns):
            actions = {}
            for name, observation in turn["acting"].items():
                codec = games.codec_of[name]
                try:
                    observed = codec.observe([observation], [turn["masks"][name]], np.ones(1, bool))
                except Fault as fault:
                    raise Fault(index, f"for {name}, {fault}") from None
                (actions[name],) = codec.actions.each(choosers[codec](1, observed.masks))
            started = time.perf_counter()
            turns[index], _ = games.step(index, actions)
            if turns[index]["over"]:
                turns[index], _ = games.reset(index, next(episodes))
                ended += 1
            seconds += time.perf_counter() - started
        yield seconds, len(turns), ended


def _open_files() -> int:
    return len(os.listdir("/proc/self/fd"))  # noqa: PTH208
