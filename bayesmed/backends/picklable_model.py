"""A ``pm.Model`` for other processes."""

from functools import partial
from types import FunctionType, MethodType
from typing import Any

import pymc as pm
from joblib import wrap_non_picklable_objects


class PicklableModel(pm.Model):
    """A model that ``pickle`` and joblib accept; a plain ``pm.Model`` needs cloudpickle."""

    def __getstate__(self) -> dict[str, Any]:
        # PyMC attaches its printing functions as bound methods, which pickle looks up by name.
        for owner in (self, *self.named_vars.values()):
            for name, value in vars(owner).items():
                if isinstance(value, MethodType):
                    setattr(owner, name, partial(value.__func__, value.__self__))
        for transform in self.rvs_to_transforms.values():
            if isinstance(getattr(transform, "args_fn", None), FunctionType):  # a local function
                transform.args_fn = wrap_non_picklable_objects(transform.args_fn, False)
        return dict(vars(self))

    def copy(self) -> pm.Model:
        model = super().copy()
        model.__class__ = type(self)
        return model
