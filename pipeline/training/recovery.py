"""Replacing a worker that has died or hung, within a budget, and keeping a record of what happened."""

import json
import logging
import shlex
import time
from collections import deque
from dataclasses import replace
from typing import NamedTuple

from pipeline.actor.action_log import LiveEpisode
from pipeline.actor.actor import ActorJob
from pipeline.actor.single_writer import Start
from pipeline.config.schema import Config
from pipeline.data.ring_source import RingReader, RingSource
from pipeline.envs.actions import ActionCodec
from pipeline.envs.calls import EnvCall
from pipeline.envs.game import learners_seat
from pipeline.envs.seeding import AgentRandomness, fresh_seed
from pipeline.errors import WorkerError
from pipeline.files import write_atomically
from pipeline.predictor.predictor import PredictorJob
from pipeline.processes.protocol import WorkerFailure
from pipeline.training.env_calls import EnvCalls
from pipeline.training.launcher import Site, WorkerLauncher
from pipeline.trajectories.cells import Cells
from pipeline.trajectories.crash import CAUSE, Crash
from pipeline.trajectories.origin import Origin
from pipeline.transport.gauges import CURSOR, open_gauge

log = logging.getLogger(__name__)

_WINDOW_SECONDS = 3600.0


class _Scene(NamedTuple):
    """The episode that an actor was in when it ended."""

    env: int
    episode: LiveEpisode
    rollout: int


class Recovery:
    def __init__(self, config: Config, site: Site, staff: WorkerLauncher, feed: RingSource, calls: EnvCalls) -> None:
        self._config, self._crew, self._staff, self._feed, self._calls = config, site.watch.crew, staff, feed, calls
        self._crashes, self._suffix = site.folder.crashes, f"_rank{site.team.rank}" if site.team.rank else ""
        self.restarts = 0
        self._recent: deque[float] = deque()  # the times of the restarts that count against the budget
        self._hung_seconds = 0.0
        self._have_worked: set[tuple[str, int]] = set()
        self._last_scene: dict[int, tuple[int, int]] = {}  # by environment: the episode and the step
        self._given_up: dict[int, _Scene] = {}  # by environment

    def __call__(self, casualty: WorkerFailure) -> None:
        job, scene = casualty.job, None
        if isinstance(job, ActorJob):
            self._feed.collect()
            scene = self._find_scene(job) if casualty.was_ready else None
        record = self._write_record(casualty, scene)
        if casualty.was_ready:
            self._have_worked.add((casualty.role, casualty.number))
        # An environment that breaks the rules, refuses a call or has never started would only do the same again.
        is_mishap = casualty.was_killed or (casualty.role, casualty.number) in self._have_worked
        if job is None or not is_mishap or type(casualty.error) is not WorkerError:
            raise casualty.error
        self._spend(casualty, record)
        self.restarts += 1
        log.warning("Restarting %s %d. %s%s", casualty.role, casualty.number, casualty.error, record)
        if isinstance(job, ActorJob):
            job = self._next_job(replace(job, rings=self._staff.rings[casualty.number]), casualty.number, scene)
        elif isinstance(job, PredictorJob):
            self._staff.publisher.start_again(casualty.number)
        self._crew.assign(casualty.role, casualty.number, job)

    def _spend(self, casualty: WorkerFailure, record: str) -> None:
        # Hangs do not age the earlier restarts, or a worker that always hangs would never use up the budget.
        self._hung_seconds += casualty.hung_seconds
        now, budget = time.monotonic() - self._hung_seconds, self._config.recovery.max_restarts
        while self._recent and now - self._recent[0] > _WINDOW_SECONDS:
            self._recent.popleft()
        if len(self._recent) >= budget:
            raise WorkerError(
                f"{casualty.error}{record}\nThe run ends, as recovery.max_restarts={budget} allows no "
                f"{'more restarts within an hour' if budget else 'restart'}. The same command resumes it."
            )
        self._recent.append(now)

    def _lanes(self, job: ActorJob) -> list[RingReader]:
        return [lane for lane in self._feed.lanes if any(lane.ring.agents == ring.agents for ring in job.rings)]

    def _find_scene(self, job: ActorJob) -> _Scene | None:
        env = int(open_gauge(job.gauge)[CURSOR]) - 1
        for lane in self._lanes(job):
            if env in lane.ring.envs:
                return _Scene(env, lane.journal.live_episode(env), lane.arrived)
        return None

    def _next_job(self, job: ActorJob, number: int, scene: _Scene | None) -> ActorJob:
        open_gauge(job.gauge)[CURSOR] = 0
        lanes, calls = self._lanes(job), self._calls.made_on(number)
        for lane in lanes:
            lane.reopen()
        if not self._config.deterministic:
            for lane in lanes:
                lane.journal.clear()
            # With the old seed, it would begin the same episodes again.
            return replace(job, seed=fresh_seed(job.seed, 0), starts=[Start(lane.arrived, calls) for lane in lanes])
        if scene:
            self._give_up_if_repeated(scene)
        starts = [Start(lane.arrived, calls, lane.journal.boundary(lane.arrived)) for lane in lanes]
        for lane, start in zip(lanes, starts, strict=True):
            for env, episode, rollout in self._given_up.values():
                if start.boundary and env in lane.ring.envs and rollout == start.rollout:
                    for column in lane.ring.columns_of(env):
                        start.boundary.give_up(column, episode.number)
        return replace(job, starts=starts)

    def _give_up_if_repeated(self, scene: _Scene) -> None:
        """A deterministic run tries the same steps again, so that a chance fault does not change its result."""
        if self._last_scene.get(scene.env) == scene.episode[:2]:
            log.warning("Environment %d has failed twice at one step, so that episode is given up.", scene.env)
            self._given_up[scene.env] = scene
        self._last_scene[scene.env] = scene.episode[:2]

    def _write_record(self, casualty: WorkerFailure, scene: _Scene | None) -> str:
        """Gives a line that says where it is."""
        try:
            names = (path.name.partition("_")[0] for path in self._crashes.glob("*"))
            number = 1 + max((int(name) for name in names if name.isdecimal()), default=0)
            folder = self._crashes / f"{number:04d}_{casualty.role}{casualty.number}{self._suffix}"
            write_atomically(folder / CAUSE, f"{casualty.error}\n".encode(errors="replace"))
            if scene is None or scene.episode.actions is None or not isinstance(job := casualty.job, ActorJob):
                return f"\nThis is kept in {folder}."
            calls = [(-1, past.call) for past in self._calls.made_on(casualty.number) if scene.env in past.agents]
            _crash(job, scene, calls).save(folder)
        except OSError as error:
            return f"\nNo record of it could be written: {error}"
        return f"\nTo see it again: pipeline replay {shlex.quote(str(folder))} --pdb"


def _crash(job: ActorJob, scene: _Scene, calls: list[tuple[int, EnvCall]]) -> Crash:
    facts, (number, steps, flat) = job.facts, scene.episode
    seed = AgentRandomness(job.seed, range(scene.env, scene.env + 1)).episode_seed(0, number)
    codec, cells = ActionCodec(facts.action_space), Cells(facts.observation_space, facts.action_space)
    actions = [[json.loads(cells.write_action(action)) for action in codec.each(own)] for own in flat or ()]
    if facts.opponents and learners_seat(seed):
        actions.reverse()
    origin = Origin(job.recipe, scene.env)
    return Crash(origin, seed, actions, calls, steps) if facts.names else Crash(origin, seed, actions[0], calls)
