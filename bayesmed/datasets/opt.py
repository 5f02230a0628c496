"""The Obstetrics and Periodontal Therapy trial."""

from importlib.resources import files

import pandas as pd


def load_opt() -> pd.DataFrame:
    """Load the OPT trial of periodontal therapy in 823 pregnant women.

    Returns
    -------
    DataFrame
        ``group`` (control or treated), ``clinic`` and ``age``; the percentage of sites that bled
        on probing at baseline and at visit 3 (``bleeding_baseline``, ``bleeding``); and the mean
        pocket depth in mm at baseline and at visit 5 (``depth_baseline``, ``depth``).

    Notes
    -----
    Michalowicz et al., N Engl J Med 2006;355:1885-1894, via Peter Higgins's R package
    medicaldata, whose MIT licence is in ``opt.LICENSE``.

    Examples
    --------
    >>> bm.datasets.load_opt().shape
    (823, 7)
    """
    with files(__package__).joinpath("opt.csv").open() as file:
        return pd.read_csv(file)
