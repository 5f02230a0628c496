"""Estimate the working models' means by least squares on completed data.

A likelihood with a skewed error is dominated by the short tail and can bias the mean. So the
selection model only imputes: at each posterior draw the missing values are imputed, each formula is
fitted by least squares, and the sandwich covariance adds the complete-data uncertainty.

References
----------
Yiu, Fong, Holmes and Rousseau, Semiparametric posterior corrections, arXiv 2306.06059.
"""
