"""The progress bar names each stage, and never runs backwards."""

import re
import time

from bayesmed._utils import progress
from bayesmed.estimators import bayesian


def test_progress_is_displayed_in_every_stage_and_is_monotone(model, monkeypatch, capsys):
    def delay_call(name):
        function = getattr(bayesian, name)

        def call_after_delay(*arguments):
            time.sleep(0.3)
            return function(*arguments)

        monkeypatch.setattr(bayesian, name, call_after_delay)

    for name in ("find_modes", "estimate_effects", "run_checks"):
        delay_call(name)
    monkeypatch.setattr(progress, "_DELAY_SECONDS", 0.01)
    monkeypatch.setattr(progress, "_REFRESH_SECONDS", 0.01)
    model.fit(5000, random_seed=1)
    labels, percentages = zip(
        *re.findall(r"\r([\w ]+): +(\d+)%", capsys.readouterr().err), strict=True
    )
    assert {"Finding modes", "Sampling", "Computing effects", "Checking"} <= set(labels)
    assert list(map(int, percentages)) == sorted(map(int, percentages))
    assert int(percentages[-1]) > 90
