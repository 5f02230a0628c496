"""Save and restore a sweep."""

from os import PathLike

import xarray as xr

from bayesmed.data.names import sanitize_name
from bayesmed.sensitivity.result import SweepResult
from bayesmed.storage import netcdf, schema
from bayesmed.storage.encoding import Json


def save_sweep(sweep: SweepResult, path: str | PathLike[str]) -> None:
    """Write the sweep in the header, and its table as a group too, for other NetCDF readers."""
    header = {"kind": "sweep", "sweep": schema.SWEEP.encode(sweep)}
    columns = {
        sanitize_name(str(name)): (
            "line",
            column.to_numpy(float if column.dtype.kind == "f" else str),
        )
        for name, column in sweep.table.items()
    }
    netcdf.write_file(path, header, {"sweep": xr.Dataset(columns)})


def restore_sweep(header: Json) -> SweepResult:
    """Invert ``save_sweep``."""
    return schema.SWEEP.decode(header["sweep"])
