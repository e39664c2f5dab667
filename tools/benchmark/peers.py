"""The other trainers: what each needs installed, how it starts, and what its driver reports."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

from benchmark import logs
from benchmark.arithmetic import UNSOLVED, Episode, Progress, iteration_progress, solve_time
from benchmark.job import TOOLS, Job, start
from benchmark.workloads import PEER_ENVS, SAC_ENVS, TARGET_EPISODES, Workload

TUNED_ON_CORES = 2


@dataclass(frozen=True)
class Peer:
    """Another trainer, which runs in a virtual environment of its own."""

    key: str  # as in --peers
    name: str
    driver: str  # a module of benchmark.drivers
    packages: tuple[str, ...]  # the packages whose versions are reported
    installs: tuple[str, ...]  # the arguments of each `pip install`, in order
    variables: Mapping[str, str] = field(default_factory=dict)
    sac_driver: str | None = None

    @property
    def venv(self) -> Path:
        return TOOLS.parent / ".bench" / self.key

    @property
    def python(self) -> str:
        return str(self.venv / "bin" / "python")

    def can_run(self, workload: Workload) -> bool:
        return self.key in workload.peers

    def start(self, workload: Workload, device: str, seed: int) -> AbstractContextManager[Job]:
        driver = f"benchmark.drivers.{self.sac_driver if workload.is_off_policy else self.driver}"
        return start([self.python, "-m", driver, workload.name, device, str(seed)], self.variables)

    def first_step_seconds(self, job: Job) -> float | None:
        times = [float(line) for line in logs.whole_lines(job.folder / logs.FIRST_STEP)]
        return min(times) - job.started if times else None

    def progress(self, job: Job, workload: Workload) -> list[Progress]:
        times = [float(line) for line in logs.whole_lines(job.folder / logs.UPDATES)]
        if workload.is_off_policy:
            return iteration_progress(times, SAC_ENVS, 1)
        updates = PEER_ENVS[workload.name] * workload.rollout // workload.batch_size
        return iteration_progress(times, updates, workload.batch_size)

    def solve_seconds(self, job: Job, workload: Workload, cap_s: float) -> float:
        """Return the seconds until the deciding episode ended, which include neither polling nor the shutdown."""
        seconds = UNSOLVED
        while seconds == UNSOLVED and job.elapsed() < cap_s:
            job.keep_running(1.0)
            rows = (line.split() for line in logs.whole_lines(job.folder / logs.EPISODES))
            episodes = (Episode(float(clock) - job.started, float(score)) for clock, score in rows)
            seconds = solve_time(episodes, workload.target_return, TARGET_EPISODES)
        return seconds if seconds <= cap_s else UNSOLVED


# torch is installed first and alone. A peer would otherwise pull in the newest torch, and gigabytes with it.
TORCH = "torch==2.13.0"

PEERS = {
    peer.key: peer
    for peer in (
        Peer(
            key="sample-factory",
            name="Sample Factory",
            driver="sample_factory",
            packages=("sample-factory",),
            installs=(
                TORCH,
                "sample-factory==2.1.1 gymnasium==0.29.1 numpy==1.26.4 opencv-python==4.11.0.86",
                # These come without their dependencies, so that the pins above stay. The headless OpenCV overwrites
                # the one that Sample Factory requires, which needs libGL.
                "--no-deps ale-py==0.12.1 opencv-python-headless==4.11.0.86 popgym==1.0.7",
            ),
            variables={"OMP_NUM_THREADS": "1"},
        ),
        Peer(
            key="sb3",
            name="Stable-Baselines3",
            driver="sb3",
            sac_driver="sb3_sac",
            packages=("stable-baselines3", "sb3-contrib"),
            installs=(
                TORCH,
                "stable-baselines3==2.9.2 sb3-contrib==2.9.2 gymnasium==1.4.0 numpy==2.4.6 ale-py==0.12.1 "
                "opencv-python-headless==5.1.0.95",
                "popgym==1.0.7",  # for tools/scores
            ),
        ),
    )
}
