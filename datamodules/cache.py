"""Decoded images, kept while they fit."""

import math
import mmap
import threading
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np

# An array that may be asked for: its key, shape and type.
Expected = tuple[Hashable, tuple[int, ...], str]
_ALIGNMENT = 64


class ImageCache:
    """Keeps the first arrays that fit. Training reads in random order, so evicting would gain nothing.

    Arrays that are decoded before `share` are inherited by forked loader workers. The others go into shared memory,
    so that each is decoded by the first worker that needs it, and held once for all of them.
    """

    def __init__(self, megabytes: int) -> None:
        self.free = megabytes << 20
        self.arrays: dict[Hashable, np.ndarray] = {}
        self.slots: dict[Hashable, tuple[int, tuple[int, ...], str]] = {}  # offset, shape and type
        self.memory = mmap.mmap(-1, 1)  # The byte before a slot says whether it is filled.

    def get(self, key: Hashable, decode: Callable[[], np.ndarray]) -> np.ndarray:
        if key in self.arrays:
            return self.arrays[key]
        if key in self.slots:
            offset, shape, dtype = self.slots[key]
            slot: np.ndarray = np.ndarray(shape, dtype, self.memory, offset)
            if not self.memory[offset - 1]:  # Two workers may both get here, and then write the same bytes.
                array = decode()
                if (array.shape, array.dtype) != (slot.shape, slot.dtype):  # The file changed during the run.
                    return array
                slot[:] = array
                self.memory[offset - 1] = 1
            return slot
        array = decode()
        with _LOCK:
            if array.nbytes <= self.free:
                self.free -= array.nbytes
                self.arrays[key] = array
        return array

    def share(self, expected: Iterable[Expected]) -> None:
        """Give the room that is left to these arrays, and take no others. Memory is used only once they are read."""
        end, self.slots = 0, {}
        for key, shape, dtype in expected:
            offset = end + _ALIGNMENT - end % _ALIGNMENT
            if key not in self.arrays and key not in self.slots:
                if (stop := offset + math.prod(shape) * np.dtype(dtype).itemsize) > self.free:
                    break
                self.slots[key], end = (offset, shape, dtype), stop
        self.memory, self.free = mmap.mmap(-1, end + 1), 0

    def __getstate__(self) -> dict[str, Any]:
        """A spawned process cannot inherit the shared memory, and gets its own."""
        return vars(self) | {"memory": len(self.memory)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, memory=mmap.mmap(-1, state["memory"]))


_LOCK = threading.Lock()
