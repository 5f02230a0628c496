"""Ctrl-C returns the draws of a fit, stops a sweep or a study, and leaves the model usable."""

import os
import signal
import subprocess
import sys
import threading
import time

import pytest

SCRIPT = """
import signal, warnings
import bayesmed as bm

signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs inherit SIG_IGN
warnings.simplefilter("ignore")
model = bm.simulate("B.II", random_seed=1).model()
options = dict(draws=50, chains=2, random_seed=1, progressbar=False)
fit = model.fit(**options)
model.fit(**options, method="nuts")  # compiles NUTS
grid = {"observed(y) ~ y": [step / 500 for step in range(5000)]}
jobs = [
    lambda: model.fit(1_000_000, chains=2).diagnose()["not_converged"].sentence,
    lambda: model.fit(1_000_000, chains=2, method="nuts").diagnose()["not_converged"].sentence,
    lambda: fit.sensitivity(grid),
    lambda: bm.simulation_study("B.II", directory=None, fit={"draws": 200_000, "method": "hmc"}),
]
for job in jobs:
    try:
        print("started", flush=True)
        print(job(), flush=True)
    except KeyboardInterrupt:
        print("raised", flush=True)
    print(model.fit(**options).summary().equals(fit.summary()), flush=True)
"""


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
@pytest.mark.subprocess
def test_sigint_stops_fit_and_sweep_promptly():
    with subprocess.Popen(
        [sys.executable, "-c", SCRIPT], stdout=subprocess.PIPE, text=True
    ) as process:
        watchdog = threading.Timer(300, process.kill)
        watchdog.start()
        try:
            for expected in ("it was interrupted", "it was interrupted", "raised", "raised"):
                assert process.stdout.readline() == "started\n"
                time.sleep(0.7)
                process.send_signal(signal.SIGINT)
                signal_time = time.monotonic()
                assert expected in process.stdout.readline()
                assert time.monotonic() - signal_time < 5
                assert process.stdout.readline() == "True\n"
            assert process.wait(30) == 0
        finally:
            watchdog.cancel()
            process.kill()
