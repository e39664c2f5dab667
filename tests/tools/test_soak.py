"""Jobs leave nothing behind in the process that ran them, and the soak tool would notice if they did."""

import gc

import psutil
import pytest
from stress.usage import Usage, trends, usage_of

from tests.support.running import train_in_processes, train_inline
from tests.support.toys import Paid

STEADY = Usage(memory_mib=300, descriptors=20, threads=4, mappings=900, shared_mappings=12)


def held_after(train):
    train(Paid, "snapshots=every_100", "recovery.checkpoint_seconds=0.01")
    usage = usage_of(psutil.Process())
    return usage.descriptors, usage.threads, usage.shared_mappings


def is_within(held, earlier):
    return all(now <= before for now, before in zip(held, earlier, strict=True))


def test_a_job_frees_what_the_one_before_held_without_waiting_for_the_collector():
    """A sweep can run many jobs between two full collections, and each one's rings would stay in memory."""
    gc.collect()
    gc.disable()
    try:
        first, second = held_after(train_in_processes), held_after(train_in_processes)
    finally:
        gc.enable()
    assert is_within(second, first), (first, second)


def test_descriptors_threads_and_shared_mappings_do_not_grow_over_inline_jobs():
    held = []
    for _ in range(5):
        gc.collect()
        held.append(held_after(train_inline))
    assert is_within(held[-1], held[0]), held


def growing(usages):
    return [trend.figure for trend in trends([{"main": usage} for usage in usages]) if trend.grows]


@pytest.mark.parametrize(("field", "figure"), [("memory_mib", "private memory, MiB"), ("descriptors", "descriptors")])
def test_one_more_with_each_job_is_growth(field, figure):
    assert growing(STEADY._replace(**{field: getattr(STEADY, field) + job}) for job in range(30)) == [figure]


def test_a_warm_up_and_a_passing_peak_are_not():
    usages = [Usage(1, 1, 1, 1, 1)] * 6 + [STEADY] * 23 + [Usage(*[1000] * 5)]
    assert growing(usages) == []


def test_processes_that_appear_late_are_growth():
    samples = [{"main": STEADY}] * 15 + [{"main": STEADY, "other": STEADY}] * 15
    assert {trend.role for trend in trends(samples) if trend.grows} == {"other"}
