"""A spreadsheet's totals rows raise an error, and ordinary rows do not."""

import numpy as np
import pandas as pd
import pytest

import bayesmed as bm
from tests.support.trial import build_model, make_trial_data

CLEAN = make_trial_data()
ROW_COUNT = len(CLEAN)
CONTINUOUS = {"outcome": "z ~ t + m + x"}


def append_total(data, **cells):
    total = pd.DataFrame([{**data.sum(numeric_only=True), **cells}])
    return pd.concat([data, total], ignore_index=True)


TOTALS = {
    "no label": lambda d: append_total(d, t=np.nan),
    "label in the treatment": lambda d: append_total(d, t="Total"),
    "one column": lambda d: append_total(d, t=None, x=None, m=None),
    "first row": lambda d: append_total(d).iloc[::-1],
    "sorted into the middle": lambda d: append_total(d).sample(frac=1, random_state=1),
    "rounded": lambda d: append_total(d).round(1),
    "stale after filtering": lambda d: append_total(d, person="TOTAL:").iloc[40:],
    "footnote below": lambda d: pd.concat([append_total(d), pd.DataFrame({"g": ["Source: us"]})]),
    "label alone": lambda d: pd.concat([d, pd.DataFrame({"g": ["Total"]})]),
    "means": lambda d: append_total(d, **d.mean(numeric_only=True), person="Average"),
    "subtotals": lambda d: pd.concat(
        [*(append_total(rows, person=f"{g} Total") for g, rows in d.groupby("g")), d.head(9)]
    ),
}


@pytest.mark.parametrize("add_totals", TOTALS.values(), ids=TOTALS)
def test_totals_rows_raise_data_error(add_totals, tmp_path):
    add_totals(CLEAN).to_excel(tmp_path / "trial.xlsx", index=False)
    with pytest.raises(bm.DataError, match=r"totals row.*data.drop\(index="):
        build_model(pd.read_excel(tmp_path / "trial.xlsx"), **CONTINUOUS)


def test_totals_error_lists_working_remedies():
    data = append_total(CLEAN, t=np.nan, m=np.nan)
    total = float(data.z.iloc[-1])
    with pytest.raises(bm.DataError, match=rf"index=\[300\].*real_values={{'z': \[{total}\]}}"):
        build_model(data, **CONTINUOUS)
    assert (
        build_model(data, real_values={"z": [total]}, **CONTINUOUS).spec.row_count == ROW_COUNT + 1
    )


def test_ordinary_rows_are_not_detected_as_totals():
    outlier = CLEAN.assign(x=[*CLEAN.x[:-1], 500.0], g=CLEAN.g.replace(CLEAN.g.iloc[-1], "total"))
    assert build_model(outlier).spec.row_count == ROW_COUNT
    assert build_model(CLEAN.assign(x=CLEAN.x - CLEAN.x.mean())).spec.row_count == ROW_COUNT
