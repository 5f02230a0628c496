"""The file container: NetCDF with a format version, a JSON header and a checksum trailer."""

import io
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import xarray as xr

import bayesmed
from bayesmed._utils.atomic import write_atomically
from bayesmed._utils.hashing import compute_digest
from bayesmed.errors import StorageError

FORMAT_VERSION = 3
_MIN_FORMAT_VERSION = 2
# HDF5 can hang on a corrupt file, so the checksum is verified first. In every format the file ends
# with this prefix and a SHA-256 digest, which HDF5 readers ignore as trailing bytes.
_TRAILER_PREFIX = b"\nbayesmed sha256 "
_TRAILER_SIZE = len(_TRAILER_PREFIX) + 64
_CHUNK_SIZE = 2**20


def write_file(
    path: str | os.PathLike[str], header: Mapping[str, Any], groups: Mapping[str, xr.Dataset]
) -> None:
    """Write ``header`` as a root attribute and ``groups`` as NetCDF groups, atomically."""
    tree = xr.DataTree.from_dict(dict(groups))
    tree.attrs = {
        "bayesmed_format": FORMAT_VERSION,
        "bayesmed_version": bayesmed.__version__,
        "bayesmed_header": json.dumps(header),
    }
    # h5py can segfault when it closes a file after a failed write, so it only writes to memory.
    buffer = io.BytesIO()
    tree.to_netcdf(buffer, engine="h5netcdf")
    contents = buffer.getbuffer()
    buffer.seek(0)
    write_atomically(path, contents, _compute_checksum_trailer(buffer, len(contents)))


def read_file(path: str | os.PathLike[str]) -> tuple[int, dict[str, Any], xr.DataTree]:
    """Verify the checksum, and load the format version, the header and the groups into memory."""
    source = Path(path).expanduser()
    if not source.is_file():
        raise StorageError(f"There is no file at {str(path)!r}.")
    try:
        with source.open("rb") as file:
            expected_trailer = _compute_checksum_trailer(
                file, source.stat().st_size - _TRAILER_SIZE
            )
            if file.read() != expected_trailer:
                raise make_damaged_file_error(path, "its checksum is absent or does not match")
        tree = xr.load_datatree(source, engine="h5netcdf")
    except OSError as error:
        raise StorageError(f"Cannot read {str(path)!r}: {error.strerror or error}.") from error
    version = int(tree.attrs["bayesmed_format"])
    if not _MIN_FORMAT_VERSION <= version <= FORMAT_VERSION:
        remedy = "Upgrade bayesmed." if version > FORMAT_VERSION else "Refit the model."
        raise StorageError(
            f"{str(path)!r} has format {version}, and this bayesmed reads formats "
            f"{_MIN_FORMAT_VERSION} to {FORMAT_VERSION}. {remedy}"
        )
    return version, json.loads(tree.attrs["bayesmed_header"]), tree


def make_damaged_file_error(path: str | os.PathLike[str], cause: object) -> StorageError:
    return StorageError(
        f"{str(path)!r} is damaged, or was not written by bayesmed ({cause}). Restore or refit it."
    )


def _compute_checksum_trailer(file: BinaryIO, byte_count: int) -> bytes:
    """Read the next ``byte_count`` bytes of ``file`` and return their checksum trailer."""
    chunks = (
        file.read(min(remaining, _CHUNK_SIZE)) for remaining in range(byte_count, 0, -_CHUNK_SIZE)
    )
    return _TRAILER_PREFIX + compute_digest(chunks).encode()
