"""The tables of the bounds-checked mode, which ``BAYESMED_BOUNDS_CHECK=1`` enables.

In this mode every address is a handle: ``frame << 52 | region << 32``, plus a signed byte offset.
Address arithmetic changes only the offset, so a pointer stays bound to the array it came from.

- A *region* is registered by Python. It is an array, or a scratch buffer relative to a frame.
- A *frame* is memory that a running routine has registered. Region 0 spans a whole frame.

``checked_access.py`` generates the code that reads these tables.
"""

import ctypes
import os
from threading import Lock

import numpy as np

ENABLED = os.environ.get("BAYESMED_BOUNDS_CHECK", "0") not in ("", "0")
OFFSET_BITS, REGION_BITS, FRAME_BITS = 32, 20, 11
MAX_WORD_COUNT = 1 << (OFFSET_BITS - 4)
# Columns of the region and frame tables. START is in bytes; a word has 8 bytes.
START, WORD_COUNT, KIND = range(3)
FREE, ARRAY, BUFFER = range(3)

TABLES = {
    "regions": np.zeros((1 << REGION_BITS if ENABLED else 1, 3), np.int64),
    "frames": np.zeros((1 << FRAME_BITS, 8), np.int64),  # a cache line each, as threads write them
    "fault": np.zeros((1, 4), np.int64),  # claimed, index, word count, description
    # An out-of-range access is redirected to these, so that the routine can return.
    "zeros": np.zeros((1, 1024), np.int64),
    "discarded": np.zeros((1, 1), np.int64),
}
TABLES["regions"][0] = 0, MAX_WORD_COUNT, BUFFER

_LOCK = Lock()


class Regions:
    """Consecutive rows of the region table, registered for the lifetime of this object."""

    _next_index = 1

    def __init__(self, kind: int, start: int, word_count: int, count: int = 1) -> None:
        self._rows = TABLES["regions"][:0]
        if word_count > MAX_WORD_COUNT:
            raise MemoryError(f"BAYESMED_BOUNDS_CHECK allows {MAX_WORD_COUNT=}; got {word_count=}.")
        with _LOCK:
            index = self._find_free_rows(count)
            self._rows = TABLES["regions"][index : index + count]
            self._rows[:] = [(start + 8 * word_count * i, word_count, kind) for i in range(count)]
        self.handle = index << OFFSET_BITS

    @classmethod
    def _find_free_rows(cls, count: int) -> int:
        # Round-robin order delays reuse, so that a dangling handle finds an empty region.
        table = TABLES["regions"]
        for _ in range(len(table)):
            index = cls._next_index if cls._next_index + count <= len(table) else 1
            cls._next_index = index + count
            if not table[index : index + count, KIND].any():
                return index
        raise MemoryError(f"BAYESMED_BOUNDS_CHECK allows {len(table):,} live arrays and buffers.")

    def __del__(self) -> None:
        self._rows[:] = FREE


def raise_if_out_of_bounds() -> None:
    """Raise the first fault that any thread has recorded since the last call, and clear it."""
    if not ENABLED:
        return
    with _LOCK:
        _, index, word_count, description = TABLES["fault"][0].tolist()
        if description:
            TABLES["fault"][0] = 0
            raise IndexError(
                f"Out-of-bounds {ctypes.string_at(description).decode()}: "
                f"index {index} in an array of {word_count} 8-byte items."
            )
