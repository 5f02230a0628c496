"""Example data: one real trial, and one synthetic study."""

from bayesmed.datasets.job_corps import synthetic_job_corps, synthetic_job_corps_effects
from bayesmed.datasets.opt import load_opt

__all__ = ["load_opt", "synthetic_job_corps", "synthetic_job_corps_effects"]
