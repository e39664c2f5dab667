"""`topology.autotune`: measuring the run between rounds, and changing its sizes as the search says."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace

from pipeline.config.schema import Config
from pipeline.envs.probe import EnvFacts
from pipeline.errors import ConfigError
from pipeline.topology.planning import Topology
from pipeline.topology.search import PoolSizes, Search
from pipeline.training.metrics_log import MetricsLog
from pipeline.training.resizing import Resizer

log = logging.getLogger(__name__)

_SAMPLES = 8  # of one measurement
_WARM_UP_SAMPLES = 2  # while the backlog that a change leaves is worked off
_SAMPLE_SECONDS = 0.45


def replan(
    config: Config, facts: EnvFacts, current: Topology, sizes: PoolSizes | None, plan: Callable[[Config], Topology]
) -> Topology | None:
    """Return a topology with these sizes, or with None the machine's default ones. Returns None if there is none."""
    counts = sizes._asdict() if sizes else dict.fromkeys(PoolSizes._fields)
    if not sizes and facts.names:
        counts["actors"] = current.actors
    asked = replace(config.topology, envs_per_actor=None, **counts)
    try:
        topology = plan(replace(config, topology=asked, env=replace(config.env, num_envs=current.envs)))
    except ConfigError:
        return None
    if topology.actors == current.actors:  # the actors stay, with their groups, each of which must fit a batch
        return replace(topology, groups=current.groups, max_batch=current.max_batch)
    return topology


class Tuner:
    """Searches for faster sizes. The number of environments stays, so that the search does not change learning."""

    _sampled_at: float  # the time of the last sample
    _steps: int  # at that time
    _sequences: int  # trained on since then

    def __init__(
        self,
        *,
        config: Config,
        facts: EnvFacts,
        cpus: int,
        plan: Callable[[Config], Topology],
        resizer: Resizer,
        metrics: MetricsLog,
    ) -> None:
        self._config = config
        self._facts = facts
        self._cpus = cpus
        self._plan = plan
        self._resizer = resizer
        self._metrics = metrics
        usual = self._replan(None) or resizer.topology
        self._search = Search(_sizes_of(resizer.topology), _sizes_of(usual), self._is_possible)
        self._start_measuring()

    def after_round(self) -> None:
        if self._search.settled:
            return
        now = time.monotonic()
        agents = self._resizer.topology.agents
        self._sequences += self._config.algo.sequences_per_round
        # Rollouts come in bursts, so a sample ends only when every agent has had its share in it.
        if now - self._sampled_at < _SAMPLE_SECONDS or self._sequences < agents:
            return
        self._rates.append((self._metrics.steps - self._steps) / (now - self._sampled_at))
        self._sampled_at = now
        self._steps = self._metrics.steps
        self._sequences %= agents
        if len(self._rates) == _WARM_UP_SAMPLES + _SAMPLES:
            self._decide()

    def _start_measuring(self) -> None:
        self._sampled_at = time.monotonic()
        self._steps = self._metrics.steps
        self._sequences = 0
        self._rates: list[float] = []

    def _decide(self) -> None:
        search = self._search
        shares = self._metrics.busy_shares
        busy = {"actors": shares["actor"], "predictors": shares["predictor"], "learner_threads": shares["learner"]}
        log.info("Tuner: %s.", search.judge(self._rates[_WARM_UP_SAMPLES:], busy))
        if search.settled:
            overrides = f"env.num_envs={self._resizer.topology.envs} {search.accepted}"
            if self._config.topology.envs_per_actor:
                overrides += " topology.envs_per_actor=null"
            log.info("Tuner: settled. To start like this next time: %s", overrides)
        elif topology := self._replan(search.current):
            refusal = self._resizer.change_to(topology)
            if refusal:
                log.warning("Tuner: settled early, on %s. %s", _sizes_of(self._resizer.topology), refusal)
                search.settled = True
        self._start_measuring()

    def _replan(self, sizes: PoolSizes | None) -> Topology | None:
        return replan(self._config, self._facts, self._resizer.topology, sizes, self._plan)

    def _is_possible(self, sizes: PoolSizes) -> bool:
        current = self._resizer.topology
        if self._facts.names and sizes.actors != current.actors:
            return False  # a game's open decisions would go with its actor
        topology = self._replan(sizes)
        if topology is None or max(sizes.predictors, sizes.learner_threads) > self._cpus:
            return False
        return topology.envs == current.envs and sizes.predictors <= sum(map(len, topology.groups))


def _sizes_of(topology: Topology) -> PoolSizes:
    return PoolSizes(topology.actors, topology.predictors, topology.learner_threads)
