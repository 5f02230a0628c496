import gc

import pytensor
import pytest


@pytest.fixture(autouse=True)
def _speed_up_graph_construction():
    """Skip the traceback that PyTensor stores in each variable, and garbage collection."""
    gc.disable()
    with pytensor.config.change_flags(traceback__limit=0):
        yield
    gc.enable()
