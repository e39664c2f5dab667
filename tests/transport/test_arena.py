import mmap
import os
import shutil
import stat

import numpy as np
import psutil
import pytest

import pipeline
from pipeline import ConfigError
from pipeline.transport.arena import SHM, Arena
from pipeline.transport.semaphores import Tokens
from tests.support.running import OnStep, arena_of, holders_of, own_shared_bytes

LAYOUT = {"bytes": ((3,), np.dtype(np.uint8)), "doubles": ((2, 5), np.dtype(np.float64))}
MEBIBYTE = {"x": ((2**20,), np.dtype(np.uint8))}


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
        arena.allocate([MEBIBYTE], cure="")
        assert own_shared_bytes() >= 2**20


def test_the_file_has_no_name_and_is_only_its_owners():
    with Arena() as arena:
        status = os.fstat(arena.file.descriptor)
    assert (status.st_nlink, stat.S_IMODE(status.st_mode)) == (0, 0o600)


def test_an_exception_leaves_nothing_open():
    with pytest.raises(KeyError), Arena() as arena:
        arena.allocate([LAYOUT], cure="")
        arena.semaphore()
        inode = arena_of(psutil.Process())
        raise KeyError
    assert holders_of(inode) == []


def test_a_block_is_freed_only_after_its_last_array_is_dropped():
    with Arena() as arena:
        kept, block = arena.allocate([LAYOUT, MEBIBYTE], cure="")
        kept.open()["bytes"][:] = 1
        array = block.open()["x"]
        array[:] = 7
        block.free_when_unmapped()
        assert array.min() == 7
        del array
        assert own_shared_bytes() == mmap.PAGESIZE
        assert kept.open()["bytes"].tolist() == [1, 1, 1]


def test_semaphores_keep_counts_of_their_own():
    with Arena() as arena:
        semaphores = [Tokens(arena.semaphore(number % 3)) for number in range(150)]
    assert [len(list(iter(each.take, False))) for each in semaphores] == [0, 1, 2] * 50


def test_too_little_room_is_reported_with_the_bytes_needed_the_bytes_free_and_the_cure():
    if not (total := shutil.disk_usage(SHM).total):
        pytest.skip("/dev/shm has no limit")
    needed = 2 ** (total.bit_length() + 1)
    said = rf"needs {needed:,} bytes .* has [\d,]+ free.*--shm-size=\d+m.*ask for less"
    with Arena() as arena, pytest.raises(ConfigError, match=said):
        arena.allocate([{"x": ((needed,), np.dtype(np.uint8))}], cure="ask for less")


def test_the_default_run_fits_dockers_64_mb():
    used = OnStep(lambda _: own_shared_bytes())
    pipeline.train(None, ["total_steps=1", "topology.inline=true", "device=cpu"], [used])
    assert 0 < used.seen[0] < 64_000_000
