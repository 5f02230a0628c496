"""Digests of data."""

from collections.abc import Iterable
from hashlib import sha256

import numpy as np


def compute_digest(parts: Iterable[str | bytes | np.ndarray]) -> str:
    """Return the hexadecimal SHA-256 of the concatenated parts. Arrays must be numeric."""
    digest = sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            digest.update(part.tobytes())
        else:
            digest.update(part.encode() if isinstance(part, str) else part)
    return digest.hexdigest()
