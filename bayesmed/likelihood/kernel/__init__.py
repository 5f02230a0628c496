"""The Numba interpreter that evaluates a plan, and the records that it reads.

``records`` defines the terms. ``interpreter`` is the entry point: for each block of rows it sets
each axis's values (``axes``, ``centering``, ``nodes``, ``censoring``), adds each submodel's density
(``log_density``, ``predictors``, ``factors``, ``links``), and reduces over the states
(``reductions``) or differentiates (``gradient``, ``predictor_gradient``).
"""
