"""Atomic file replacement."""

import os
import shutil
import tempfile
from pathlib import Path

from bayesmed.errors import StorageError


def write_atomically(
    path: str | os.PathLike[str], *parts: bytes | memoryview, create_parents: bool = False
) -> None:
    """Replace ``path`` only once all ``parts`` are on disk; raise ``StorageError`` otherwise."""
    target = Path(path).expanduser().resolve()
    try:
        if create_parents:
            target.parent.mkdir(parents=True, exist_ok=True)
        # A file in a temporary directory gets the umask's permissions, unlike one from mkstemp.
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".bayesmed-") as directory:
            temporary_path = Path(directory) / "partial"
            with temporary_path.open("wb") as file:
                file.writelines(parts)
                file.flush()
                os.fsync(file)
            if target.is_file():  # restricted permissions protect the data, so they carry over
                shutil.copymode(target, temporary_path)
            temporary_path.replace(target)
    except OSError as error:
        raise StorageError(f"Cannot write {str(path)!r}: {error.strerror or error}.") from error
