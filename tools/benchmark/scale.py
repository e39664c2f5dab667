"""How speed and memory follow the numbers of agents and actors."""

import json

from benchmark import measure
from benchmark.logs import whole_lines
from benchmark.ours import RUN_FOLDER, Pipeline
from benchmark.workloads import PEER_ENVS, WORKLOADS, Workload

W1 = WORKLOADS["W1"]
TEN_TIMES = W1.with_overrides(f"env.num_envs={10 * PEER_ENVS['W1']}")
SLEEPING_ACTORS = 64
SLEEP_S = 0.01
SLOWDOWN = 50  # how many times longer a slow actor sleeps
_ENVS_PER_ACTOR = 4
_GROUPS_PER_ACTOR = 2


def memory_of_ten_times_the_agents(device: str, seed: int, _seconds: float) -> float:
    return _pss_mib(TEN_TIMES, device, seed) / _pss_mib(W1, device, seed)


def mib_per_further_actor(device: str, seed: int, _seconds: float) -> float:
    """Return the memory that one more actor takes, with as many environments as W1's actors have on two cores."""
    workload = W1.with_overrides("topology.envs_per_actor=128")
    with_two = _pss_mib(workload.with_overrides("topology.actors=2"), device, seed)
    with_ten = _pss_mib(workload.with_overrides("topology.actors=10"), device, seed)
    return (with_ten - with_two) / 8


def share_of_what_sleep_allows(slow_actors: int, device: str, seed: int, seconds: float) -> float:
    """Return the speed of sleeping actors, as a share of the speed that they would have if they only slept."""
    allowed = (SLEEPING_ACTORS - slow_actors + slow_actors / SLOWDOWN) / SLEEP_S
    return measure.speed(Pipeline(), _sleepers(slow_actors), device, seed, seconds).steps_per_second / allowed


def microseconds_per_request(device: str, seed: int, seconds: float) -> float:
    """Return the predictor's CPU time for each request. Groups are small, so that a request's fixed cost dominates."""
    workload = _sleepers(slow_actors=0)
    with Pipeline().start(workload, device, seed) as job:
        Pipeline().await_training(job, workload)
        job.keep_running(measure.WARM_UP_S)
        before = job.cpu_seconds("predictor")
        job.keep_running(seconds)
        busy = (job.cpu_seconds("predictor") - before) / seconds
        rows = [json.loads(line) for line in whole_lines(job.folder / RUN_FOLDER / "metrics.jsonl")[-round(seconds) :]]
    predictions = sum(row["predictions_per_second"] for row in rows) / len(rows)
    return 1e6 * busy / (predictions / (_ENVS_PER_ACTOR / _GROUPS_PER_ACTOR))


def _sleepers(slow_actors: int) -> Workload:
    kwargs = f"seconds:{SLEEP_S},slow_envs:{slow_actors * _ENVS_PER_ACTOR},slow_seconds:{SLOWDOWN * SLEEP_S}"
    return W1.with_overrides(
        "env.id=null",
        "env.factory=benchmark.sleeper:Sleeper",
        f"+env.kwargs={{{kwargs}}}",
        f"topology.actors={SLEEPING_ACTORS}",
        f"topology.envs_per_actor={_ENVS_PER_ACTOR}",
    )


def _pss_mib(workload: Workload, device: str, seed: int) -> float:
    with Pipeline().start(workload, device, seed) as job:
        Pipeline().await_training(job, workload)
        job.keep_running(measure.WARM_UP_S)
        return job.pss_mib()
