import os
from pathlib import Path

import pytest

from pipeline.processes.cpus import usable_cpus

AFFINITY = len(os.sched_getaffinity(0))
pytestmark = pytest.mark.skipif(AFFINITY < 2, reason="a limit of one CPU shows only where there are more")


def cpus_under(membership, files):
    Path("membership").write_text(membership)
    for name, content in files.items():
        path = Path("cgroup", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{content}\n")
    return usable_cpus(Path("cgroup"), Path("membership"))


def test_the_affinity_mask_limits():
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(before)])
    try:
        assert usable_cpus() == 1
    finally:
        os.sched_setaffinity(0, before)


@pytest.mark.parametrize(
    ("quota", "cpus"),
    [("100000", 1), ("10000", 1), ("150000", 2), ("max", AFFINITY), (100_000 * (AFFINITY + 5), AFFINITY)],
)
def test_a_version_2_quota_limits_and_is_rounded_up(quota, cpus):
    assert cpus_under("0::/job\n", {"job/cpu.max": f"{quota} 100000"}) == cpus


@pytest.mark.parametrize(("quota", "cpus"), [(50_000, 1), (-1, AFFINITY)])
def test_a_version_1_quota_limits(quota, cpus):
    files = {"cpu,cpuacct/job/cpu.cfs_quota_us": quota, "cpu,cpuacct/job/cpu.cfs_period_us": 50_000}
    assert cpus_under("5:memory:/job\n4:cpu,cpuacct:/job\n", files) == cpus


def test_a_parent_groups_quota_limits():
    assert cpus_under("0::/job/step\n", {"job/step/cpu.max": "max 100000", "job/cpu.max": "100000 100000"}) == 1


def test_a_containers_quota_limits_though_its_group_is_named_as_on_the_host():
    assert cpus_under("0::/docker/abc\n", {"cpu.max": "100000 100000"}) == 1


def test_without_cgroups_the_affinity_mask_counts():
    assert usable_cpus(Path("absent"), Path("absent")) == AFFINITY


@pytest.mark.parametrize(
    ("listed", "mounted"), [("cpuacct,cpu", "cpu,cpuacct"), ("cpu,cpuacct", "cpuacct,cpu"), ("cpuacct,cpu", "cpu")]
)
def test_a_version_1_quota_is_found_whatever_the_order_of_its_controllers(listed, mounted):
    files = {f"{mounted}/job/cpu.cfs_quota_us": 50_000, f"{mounted}/job/cpu.cfs_period_us": 50_000}
    assert cpus_under(f"4:{listed}:/job\n", files) == 1
