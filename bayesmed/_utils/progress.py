"""A progress bar that appears after one second, and keeps running during compiled code."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Event, Thread

from tqdm import tqdm

_DELAY_SECONDS, _REFRESH_SECONDS = 1.0, 0.2


@dataclass
class Progress:
    """The current stage's label, and the completed fraction of the whole task."""

    label: str = ""
    fraction: float = 0.0

    def advance_to(self, fraction: float) -> None:
        """Raise the fraction. A repeated stage does not lower it."""
        self.fraction = max(self.fraction, fraction)


@contextmanager
def show_progress(label: str, is_enabled: bool) -> Iterator[Progress]:
    """Yield a ``Progress``, which a background thread displays if ``is_enabled``."""
    progress, is_finished = Progress(label), Event()
    if not is_enabled:
        yield progress
        return
    bar_format = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}"
    with tqdm(
        total=100, bar_format=bar_format, delay=_DELAY_SECONDS, leave=False, miniters=0
    ) as bar:

        def refresh_bar() -> None:
            while not is_finished.wait(_REFRESH_SECONDS):
                bar.set_description_str(progress.label, refresh=False)
                bar.update(int(100 * progress.fraction) - bar.n)

        thread = Thread(target=refresh_bar, daemon=True)
        thread.start()
        try:
            yield progress
        finally:
            is_finished.set()
            thread.join()
