"""Load a saved fit, one-step result or sweep."""

from os import PathLike
from typing import Any

from bayesmed.api.fit import Fit
from bayesmed.api.model import Model
from bayesmed.api.one_step import OneStep
from bayesmed.api.sweep import Sweep
from bayesmed.errors import BayesmedError
from bayesmed.storage import netcdf
from bayesmed.storage.fits import get_coefficient_names, restore_fit
from bayesmed.storage.migration.header import migrate_format_2
from bayesmed.storage.one_step import restore_one_step
from bayesmed.storage.sweeps import restore_sweep


def load(path: str | PathLike[str], data: Any = None) -> Any:
    """Load a saved fit, one-step result or sweep.

    Parameters
    ----------
    path : str or Path
    data : DataFrame, optional
        The fitted data. It restores the model of a fit that was saved without its data, and the
        columns that the model does not use.

    Returns
    -------
    Fit, OneStep or Sweep

    Raises
    ------
    StorageError
        If the file is damaged, or from a newer bayesmed.

    Examples
    --------
    >>> fit.save(output_directory / "fit.nc")
    >>> bm.load(output_directory / "fit.nc").summary().equals(fit.summary())
    True
    """
    version, header, tree = netcdf.read_file(path)
    try:
        if version == 2:
            names = get_coefficient_names(tree) if header["kind"] == "fit" else []
            header = migrate_format_2(header, names)
        if header["kind"] == "sweep":
            return Sweep(**vars(restore_sweep(header)))
        if header["kind"] == "one_step":
            restored = restore_one_step(header, tree, data)
            built = restored.optional_model
            return OneStep(restored, built and Model._from_built(built))
        result = restore_fit(header, tree, data)
        return Fit(result, result.optional_model and Model._from_built(result.optional_model))
    except BayesmedError:
        raise
    except (KeyError, TypeError, ValueError) as error:
        raise netcdf.make_damaged_file_error(path, repr(error)) from error
