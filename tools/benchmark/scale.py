"""How speed and memory follow the numbers of agents and actors."""

import json

from benchmark import measure
from benchmark.logs import whole_lines
from benchmark.ours import RUN_FOLDER, Pipeline
from benchmark.workloads import PEER_ENVS, WORKLOADS, Workload

W1 = WORKLOADS["W1"]
TEN_TIMES = W1.with_overrides(f"env.num_envs={10 * PEER_ENVS['W1']}")
SLEEPING_ACTORS, SLEEP_S, SLOWER = 64, 0.01, 50
_ENVS_PER_SLEEPER = 4
_GROUPS = 2  # of each of them


def memory_of_ten_times_the_agents(device: str, seed: int, _seconds: float) -> float:
    return _pss_mib(TEN_TIMES, device, seed) / _pss_mib(W1, device, seed)


def mib_per_further_actor(device: str, seed: int, _seconds: float) -> float:
    """With as many environments each as W1's have on two cores."""
    few, many = (
        _pss_mib(W1.with_overrides(f"topology.actors={actors}", "topology.envs_per_actor=128"), device, seed)
        for actors in (2, 10)
    )
    return (many - few) / 8


def share_of_what_sleep_allows(slow_actors: int, device: str, seed: int, seconds: float) -> float:
    allowed = (SLEEPING_ACTORS - slow_actors + slow_actors / SLOWER) / SLEEP_S
    return measure.speed(Pipeline(), _sleepers(slow_actors), device, seed, seconds).steps_per_second / allowed


def microseconds_per_request(device: str, seed: int, seconds: float) -> float:
    """Of the predictor's CPU time, with small groups, where what each request costs counts for most."""
    with Pipeline().start(workload := _sleepers(0), device, seed) as job:
        Pipeline().await_training(job, workload)
        job.keep_running(measure.WARM_UP_S)
        before = job.cpu_seconds("predictor")
        job.keep_running(seconds)
        busy = (job.cpu_seconds("predictor") - before) / seconds
        rows = [json.loads(line) for line in whole_lines(job.folder / RUN_FOLDER / "metrics.jsonl")[-round(seconds) :]]
    predictions = sum(row["predictions_per_second"] for row in rows) / len(rows)
    return 1e6 * busy / (predictions / (_ENVS_PER_SLEEPER / _GROUPS))


def _sleepers(slow_actors: int) -> Workload:
    kwargs = f"seconds:{SLEEP_S},slow_envs:{slow_actors * _ENVS_PER_SLEEPER},slow_seconds:{SLOWER * SLEEP_S}"
    return W1.with_overrides(
        "env.id=null",
        "env.factory=benchmark.sleeper:Sleeper",
        f"+env.kwargs={{{kwargs}}}",
        f"topology.actors={SLEEPING_ACTORS}",
        f"topology.envs_per_actor={_ENVS_PER_SLEEPER}",
    )


def _pss_mib(workload: Workload, device: str, seed: int) -> float:
    with Pipeline().start(workload, device, seed) as job:
        Pipeline().await_training(job, workload)
        job.keep_running(measure.WARM_UP_S)
        return job.pss_mib()
