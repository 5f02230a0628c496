"""A wall-clock limit that the mode search and the samplers poll. Ctrl-C also expires it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from time import monotonic

from bayesmed._utils.interrupts import is_interrupted


@dataclass
class Deadline:
    """``has_interrupted`` records whether any loop stopped because ``time`` had passed."""

    time: float
    has_interrupted: bool = False


_CURRENT: ContextVar[Deadline | None] = ContextVar("deadline", default=None)


def get_remaining_seconds() -> float:
    """Return the time until the current deadline, which is infinite if there is none."""
    deadline = _CURRENT.get()
    return max(deadline.time - monotonic(), 0.0) if deadline else math.inf


def is_expired() -> bool:
    """Whether the current deadline has passed. The caller must then stop its loop."""
    if (deadline := _CURRENT.get()) is None or (
        monotonic() < deadline.time and not is_interrupted()
    ):
        return False
    deadline.has_interrupted = True
    return True


@contextmanager
def limit_time(seconds: float | None) -> Iterator[Deadline]:
    """Set a deadline ``seconds`` from now, or keep an earlier one."""
    deadline = Deadline(
        monotonic() + min(math.inf if seconds is None else seconds, get_remaining_seconds())
    )
    token = _CURRENT.set(deadline)
    try:
        yield deadline
    finally:
        _CURRENT.reset(token)
