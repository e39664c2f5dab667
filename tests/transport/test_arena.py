import shutil
import stat
import subprocess
import sys

import numpy as np
import psutil
import pytest

import pipeline
from pipeline import ConfigError
from pipeline.transport.arena import SHM, Arena, sweep_dead_runs
from tests.support.running import OnStep, arena_of, shared_memory_of

LAYOUT = {"bytes": ((3,), np.dtype(np.uint8)), "doubles": ((2, 5), np.dtype(np.float64))}
HOLDER = """
import sys
import numpy as np
from pipeline.transport.arena import Arena

with Arena() as arena:
    arena.allocate([{"x": ((1,), np.dtype(np.uint8))}], cure="")
    arena.semaphore()
    print(arena.name, flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def other_run():
    with subprocess.Popen(
        [sys.executable, "-c", HOLDER], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        name = process.stdout.readline().strip()
        assert len(shared_memory_of(name)) == 3  # a lock, a segment and a semaphore
        yield process, name


def test_a_block_is_the_same_memory_each_time_it_is_opened():
    with Arena() as arena:
        (block,) = arena.allocate([LAYOUT], cure="")
        block.open()["doubles"][1, 4] = 2.5
        assert block.open()["doubles"].ravel().tolist() == [0] * 9 + [2.5]


def test_no_two_arrays_overlap():
    with Arena() as arena:
        arrays = [array for block in arena.allocate([LAYOUT] * 3, cure="") for array in block.open().values()]
        for number, array in enumerate(arrays):
            array[...] = number
        assert [np.unique(array).tolist() for array in arrays] == [[number] for number in range(6)]


def test_memory_is_reserved_before_it_is_touched():
    with Arena() as arena:
        (block,) = arena.allocate([{"x": ((2**20,), np.dtype(np.uint8))}], cure="")
        assert (SHM / block.segment.lstrip("/")).stat().st_blocks * 512 >= 2**20


def test_only_the_owner_may_open_the_names(other_run):
    _, name = other_run
    assert {stat.S_IMODE(path.stat().st_mode) for path in shared_memory_of(name)} == {0o600}


def test_an_exception_leaves_no_names():
    with pytest.raises(KeyError), Arena() as arena:
        arena.allocate([LAYOUT], cure="")
        arena.semaphore()
        raise KeyError
    assert shared_memory_of(arena.name) == []


def test_the_next_run_sweeps_a_killed_runs_remains(other_run):
    process, name = other_run
    process.kill()
    process.wait()
    with Arena():
        assert shared_memory_of(name) == []


def test_a_sweep_leaves_a_live_run_alone(other_run):
    _, name = other_run
    sweep_dead_runs()
    assert len(shared_memory_of(name)) == 3


def test_a_sweep_leaves_a_live_run_of_the_same_process_alone():
    with Arena() as first:
        first.semaphore()
        with Arena():
            assert len(shared_memory_of(first.name)) == 2


def test_too_little_room_is_reported_with_the_bytes_needed_the_bytes_free_and_the_cure():
    if not (total := shutil.disk_usage(SHM).total):
        pytest.skip("/dev/shm has no limit")
    needed = 2 ** (total.bit_length() + 1)
    said = rf"needs {needed:,} bytes .* has [\d,]+ free.*--shm-size=\d+m.*ask for less"
    with Arena() as arena, pytest.raises(ConfigError, match=said):
        arena.allocate([{"x": ((needed,), np.dtype(np.uint8))}], cure="ask for less")


def test_the_default_run_fits_dockers_64_mb():
    used = OnStep(lambda _: sum(max(4096, p.stat().st_size) for p in shared_memory_of(arena_of(psutil.Process()))))
    pipeline.train(None, ["total_steps=1", "topology.inline=true", "device=cpu"], [used])
    assert 0 < used.seen[0] < 64_000_000
