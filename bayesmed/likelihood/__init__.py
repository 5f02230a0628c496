"""Sums and integrals over the unknown values of each row.

``plan`` selects a treatment for each missing value, and ``discretization`` and ``refinement``
select its quadrature rule. A ``Program`` is a plan with its rules: ``packing`` writes it into
records, which ``kernel`` executes. The likelihood, imputation and the g-formula are all programs.
"""
