"""Migration of format 2 files to format 3.

A format 2 header has the user's arguments, the families, the priors and a printed description. The
rest of the resolved model is recovered from those, without the data or any current default. The
rules in this package are those of bayesmed 0.2.0, and must not follow later changes to defaults.
"""
