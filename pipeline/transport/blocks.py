"""Arrays in a run's shared memory, and mapping them into a process."""

import math
import mmap
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

_ALIGNMENT = 64  # a cache line, so that two writers never share one

Layout = Mapping[str, tuple[tuple[int, ...], np.dtype]]  # an array's name -> its shape and dtype
Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class ArenaFile:
    """An arena as its workers know it. The descriptor has the same number in all of them."""

    name: str  # random, and different for each run
    descriptor: int


@dataclass(frozen=True)
class Block:
    """Named arrays at an offset in an arena. Small and picklable: workers map it themselves."""

    file: ArenaFile
    offset: int
    layout: Layout

    def open(self) -> Arrays:
        """Map the arrays. The mapping lasts as long as any of them does."""
        buffer = _mapping_of(self)
        arrays = {}
        position = 0
        for name, (shape, dtype) in self.layout.items():
            arrays[name] = np.ndarray(shape, dtype, buffer, position)
            position += _round_up(math.prod(shape) * dtype.itemsize, _ALIGNMENT)
        return arrays

    def free_when_unmapped(self, then: Callable[[], object] = lambda: None) -> None:
        """Give the memory back to the system and call `then`, as soon as this process has dropped its arrays."""
        spare_mapping = _new_mapping(self)

        def free() -> None:
            spare_mapping.madvise(mmap.MADV_REMOVE)
            then()

        weakref.finalize(_mapping_of(self), free).atexit = False


# A process maps each block once, since every mapping holds a descriptor of its own.
# The key has the size, since a block of another size may take the place of one that a worker has still mapped.
_mappings: weakref.WeakValueDictionary[tuple[ArenaFile, int, int], mmap.mmap] = weakref.WeakValueDictionary()


def _mapping_of(block: Block) -> mmap.mmap:
    key = block.file, block.offset, size_of(block.layout)
    mapping = _mappings.get(key)
    if mapping is None:
        mapping = _new_mapping(block)
        _mappings[key] = mapping
    return mapping


def _new_mapping(block: Block) -> mmap.mmap:
    return mmap.mmap(block.file.descriptor, size_of(block.layout), offset=block.offset)


def size_of(layout: Layout) -> int:
    sizes = (_round_up(math.prod(shape) * dtype.itemsize, _ALIGNMENT) for shape, dtype in layout.values())
    return _round_up(sum(sizes), mmap.ALLOCATIONGRANULARITY)


def _round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple
