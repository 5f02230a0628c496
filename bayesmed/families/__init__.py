"""Conditional distributions of the modelled variables, one to a module.

This module exports what the definition of a family needs. See ``docs/contributing.md``.
"""

from bayesmed._jit.compiling import Routine, helper, inline
from bayesmed._jit.memory import Floats
from bayesmed._jit.vector_math import exp, log, log_expit, log_gamma, log_normal_cdf, normal_cdf
from bayesmed.data.variables import Variable
from bayesmed.families.base import Family, Kernels, PredictorScale
from bayesmed.families.continuous_base import Continuous
from bayesmed.families.shared_kernels import EXP_MEAN, IDENTITY_MEAN
from bayesmed.priors import distributions as priors

__all__ = [
    "EXP_MEAN",
    "IDENTITY_MEAN",
    "Continuous",
    "Family",
    "Floats",
    "Kernels",
    "PredictorScale",
    "Routine",
    "Variable",
    "exp",
    "helper",
    "inline",
    "log",
    "log_expit",
    "log_gamma",
    "log_normal_cdf",
    "normal_cdf",
    "priors",
]
