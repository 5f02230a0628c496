"""The key of the on-disk cache: a hash of every source file that a routine can depend on.

Numba's key covers only the file that defines a function. A routine also contains helpers, record
layouts and constants from other files, and all of those reach it through imports.
"""

import hashlib
import re
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
# Parsing the sources with `ast` would take 20 times as long. A false match only widens the key.
_IMPORT_STATEMENT = re.compile(r"\n *(?:from +(\.*)([\w.]*) +)?import +(\([^)]*\)|.*)")


def hash_sources(function: Callable[..., object]) -> str | None:
    """Hash the file that defines ``function`` and, transitively, its imports from the package.

    Returns None for a function defined outside the package, whose dependencies are unknown.
    """
    return _hash_import_closure(function.__code__.co_filename)


def hash_compiler() -> str:
    """Hash the current contents of this subpackage."""
    sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    return hashlib.sha256(b"".join(sources)).hexdigest()[:8]


@cache
def _hash_import_closure(filename: str) -> str | None:
    root = Path(filename)
    if not (root.is_relative_to(_PACKAGE_DIRECTORY) and root.is_file()):
        return None
    pending, digests = [root], dict[Path, bytes]()
    while pending:
        if (path := pending.pop()) not in digests:
            digests[path], imported_paths = _scan_source(path)
            pending += imported_paths
    return hashlib.sha256(b"".join(sorted(digests.values()))).hexdigest()[:20]


@cache
def _scan_source(path: Path) -> tuple[bytes, set[Path]]:
    """Return a file's digest and the files that it imports. Like a module, it is read once."""
    try:
        source = path.read_bytes()
    except OSError:  # a source file that is unreadable, or was removed by an upgrade
        return b"", set()
    modules = _parse_imports(path, "\n" + source.decode())
    paths = {found for parts in modules if (found := _find_source(parts))}
    return hashlib.sha256(path.name.encode() + source).digest(), paths


def _parse_imports(path: Path, source: str) -> Iterator[tuple[str, ...]]:
    """Yield each name imported from the package, and its parents, relative to the package."""
    for dots, parent, names in _IMPORT_STATEMENT.findall(source):
        prefix = parent.split(".") if parent else []
        if dots:
            prefix[:0] = path.relative_to(_PACKAGE_DIRECTORY.parent).parts[: -len(dots)]
        for name in re.findall(r"[\w.]+", names):
            package, *parts = prefix + name.split(".")
            if package == _PACKAGE_DIRECTORY.name:
                yield from (tuple(parts[:length]) for length in range(len(parts) + 1))


@cache
def _find_source(parts: tuple[str, ...]) -> Path | None:
    parent = _find_source(parts[:-1]) if parts else None
    if parts and (parent is None or parent.name != "__init__.py"):
        return None
    base = _PACKAGE_DIRECTORY.joinpath(*parts)
    return next((p for p in (base.with_suffix(".py"), base / "__init__.py") if p.is_file()), None)
