"""`topology.autotune`: measuring the run between rounds, and changing its pools as the search says."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace

import torch

from pipeline.actor.single_writer import Start
from pipeline.envs.seeding import fresh_seed
from pipeline.errors import ConfigError
from pipeline.topology.planning import Topology, plan_topology
from pipeline.topology.search import Search, Sizes
from pipeline.training.assembly import Assembly
from pipeline.training.metrics_log import MetricsLog

log = logging.getLogger(__name__)

_SAMPLES = 8  # of one measurement
_WARM_UP_SAMPLES = 2  # while the backlog that a change leaves is worked off
_SAMPLE_SECONDS = 0.45


class Tuner:
    """The number of environments stays, so that what is learnt does not depend on what is found."""

    def __init__(self, parts: Assembly, logbook: MetricsLog, meanwhile: Callable[[], None]) -> None:
        self._parts, self._logbook, self._meanwhile = parts, logbook, meanwhile
        start, usual = _sizes_of(parts.topology), _sizes_of(self._plan(None) or parts.topology)
        self._search = Search(start, usual, self._is_possible)
        self._start_measuring()

    def _start_measuring(self) -> None:
        self._sampled_at, self._steps, self._sequences = time.monotonic(), self._parts.learner.steps, 0
        self._rates: list[float] = []

    def after_round(self) -> None:
        if self._search.settled:
            return
        parts, now = self._parts, time.monotonic()
        self._sequences += parts.config.algo.sequences_per_round
        # Rollouts come in bursts, so a sample ends only when every agent has had its share in it.
        if now - self._sampled_at < _SAMPLE_SECONDS or self._sequences < parts.topology.agents:
            return
        self._rates.append((parts.learner.steps - self._steps) / (now - self._sampled_at))
        self._sampled_at, self._steps = now, parts.learner.steps
        self._sequences %= parts.topology.agents
        if len(self._rates) == _WARM_UP_SAMPLES + _SAMPLES:
            self._decide()

    def _decide(self) -> None:
        search, shares = self._search, self._logbook.busy_shares
        busy = dict(zip(Sizes._fields, (shares[stage] for stage in ("actor", "predictor", "learner")), strict=True))
        log.info("Tuner: %s.", search.judge(self._rates[_WARM_UP_SAMPLES:], busy))
        if search.settled:
            overrides = f"env.num_envs={self._parts.topology.envs} {search.accepted}"
            overrides += " topology.envs_per_actor=null" * bool(self._parts.config.topology.envs_per_actor)
            log.info("Tuner: settled. To start like this next time: %s", overrides)
        elif topology := self._plan(search.current):
            self._change_to(topology)
        self._start_measuring()

    def _plan(self, sizes: Sizes | None) -> Topology | None:
        """With None, the machine's default."""
        parts, site = self._parts, self._parts.site
        counts = sizes._asdict() if sizes else dict.fromkeys(Sizes._fields)
        if not sizes and parts.facts.names:
            counts["actors"] = parts.topology.actors
        asked = replace(parts.config.topology, envs_per_actor=None, **counts)
        config = replace(parts.config, topology=asked, env=replace(parts.config.env, num_envs=parts.topology.envs))
        try:
            topology = plan_topology(config, parts.facts, site.cpus, site.devices.on_gpu, site.hooks.reach)
        except ConfigError:
            return None
        if topology.actors == parts.topology.actors:
            return replace(topology, groups=parts.topology.groups)
        return topology

    def _is_possible(self, sizes: Sizes) -> bool:
        parts, topology = self._parts, self._plan(sizes)
        if parts.facts.names and sizes.actors != parts.topology.actors:
            return False  # a game's open decisions would go with its actor
        if topology is None or max(sizes.predictors, sizes.learner_threads) > parts.site.cpus:
            return False
        return topology.envs == parts.topology.envs and sizes.predictors <= sum(map(len, topology.groups))

    def _change_to(self, topology: Topology) -> None:
        """Every rollout that has been begun is finished first, and is trained on as usual."""
        parts, staff, crew, before = self._parts, self._parts.staff, self._parts.watch.crew, self._parts.topology
        try:
            rings = staff.lay_out(topology) if topology.actors != before.actors else None
        except ConfigError as error:  # the old rings and the new do not fit into /dev/shm together
            log.warning("Tuner: settled early, on %s. %s", _sizes_of(before), error)
            self._search.settled = True
            return
        torch.set_num_threads(topology.learner_threads)
        if rings is None and topology.predictors == before.predictors:
            staff.topology = topology
            return
        self._wait_until(parts.feed.at_rest)
        for number in range(before.actors if rings else 0):  # before any new one is built, as ports may be the same
            crew.retire("actor", number)
        for number in range(topology.predictors, before.predictors):
            crew.retire("predictor", number)
        self._wait_until(lambda: crew.ready)
        staff.topology = topology
        if rings:
            staff.move_to(rings)
            parts.feed.use(staff.open_rings())
            seed = fresh_seed(parts.config.seed, parts.learner.updates)
            for number, own in enumerate(rings):
                staff.hire_actor(number, seed, [Start(0, parts.calls.made_on(number))] * len(own))
        else:
            staff.rewire()
        staff.hire_predictors()
        self._wait_until(lambda: crew.ready)
        if rings:
            parts.feed.open()

    def _wait_until(self, condition: Callable[[], bool]) -> None:
        self._parts.watch.until(condition, self._meanwhile)


def _sizes_of(topology: Topology) -> Sizes:
    return Sizes(topology.actors, topology.predictors, topology.learner_threads)
