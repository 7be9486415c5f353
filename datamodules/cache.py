"""Decoded images, kept while they fit."""

import threading
from collections.abc import Callable, Hashable

import numpy as np


class ImageCache:
    """Keeps the first arrays that fit. Training reads in random order, so evicting would gain nothing."""

    def __init__(self, megabytes: int) -> None:
        self.free = megabytes << 20
        self.arrays: dict[Hashable, np.ndarray] = {}

    def get(self, key: Hashable, decode: Callable[[], np.ndarray]) -> np.ndarray:
        if key in self.arrays:
            return self.arrays[key]
        array = decode()
        with _LOCK:
            if array.nbytes <= self.free:
                self.free -= array.nbytes
                self.arrays[key] = array
        return array

    def close(self) -> None:
        """Take no more, so that loader workers share what is here and do not each grow a copy."""
        self.free = 0


_LOCK = threading.Lock()
