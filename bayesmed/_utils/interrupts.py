"""Turn the first Ctrl-C into a request to stop, which the samplers poll."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Event, current_thread, main_thread

# False within one of many tasks, where Ctrl-C must stop them all.
CAN_DEFER_INTERRUPT: ContextVar[bool] = ContextVar("can_defer_interrupt", default=True)
_REQUEST: ContextVar[Event | None] = ContextVar("interrupt", default=None)


def is_interrupted() -> bool:
    """Whether Ctrl-C was pressed within the enclosing ``defer_interrupt``."""
    return (request := _REQUEST.get()) is not None and request.is_set()


@contextmanager
def defer_interrupt() -> Iterator[Event]:
    """Yield an event that the first SIGINT sets. A second one raises ``KeyboardInterrupt``."""
    request = Event()
    has_default_handler = signal.getsignal(signal.SIGINT) is signal.default_int_handler
    if not (
        CAN_DEFER_INTERRUPT.get() and has_default_handler and current_thread() is main_thread()
    ):
        yield request
        return

    def record_interrupt(*_: object) -> None:
        request.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    token = _REQUEST.set(request)
    signal.signal(signal.SIGINT, record_interrupt)
    try:
        yield request
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        _REQUEST.reset(token)
