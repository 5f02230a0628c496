"""xarray variables whose values are computed when they are first read."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing


class LazyArrays:
    """The float arrays that one call of ``compute`` returns, by name."""

    def __init__(self, compute: Callable[[], Mapping[str, np.ndarray]]) -> None:
        self._compute = compute

    @cached_property
    def arrays(self) -> Mapping[str, np.ndarray]:
        return self._compute()

    def make_variable(self, name: str, dims: Sequence[Any], shape: tuple[int, ...]) -> xr.Variable:
        """Return the array ``name`` as a variable, without computing it."""
        lazy: Any = indexing.LazilyIndexedArray(_LazyArray(self, name, shape))
        return xr.Variable(dims, indexing.MemoryCachedArray(indexing.CopyOnWriteArray(lazy)))


class _LazyArray(BackendArray):
    """xarray's protocol for the lazily loaded arrays of a file format."""

    def __init__(self, source: LazyArrays, name: str, shape: tuple[int, ...]) -> None:
        self.source, self.name, self.shape, self.dtype = source, name, shape, np.dtype(float)

    def __deepcopy__(self, memo: dict[int, Any]) -> "_LazyArray":
        return self  # it is never modified, and a copy would include the whole fit

    def __getitem__(self, key: indexing.ExplicitIndexer) -> np.ndarray:
        array = self.source.arrays[self.name]
        return indexing.explicit_indexing_adapter(
            key, self.shape, indexing.IndexingSupport.BASIC, array.__getitem__
        )
