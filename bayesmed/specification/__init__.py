"""From a data frame and formulas to a validated, immutable graph of variables.

``build.build_specification`` runs these stages:

==================== ===========================================================================
``inputs``           Validate the arguments, parse the formulas and read the table.
``coding``           Choose each variable's family, coding and support, and code the contrast.
``implied_formulas`` Make the formulas that the user does not write.
``mechanisms``       The missingness mechanisms, which define the response models.
``layout``           Turn the formulas into submodels, and assign each parameter an index in θ.
``validation``       Reject models whose effects are undefined or not informed by the data.
==================== ===========================================================================

The result is a ``graph.Specification``, which holds the records of ``roles``, ``submodel`` and
``parameters``. Three views derive from it: ``resolved`` for saving, ``description`` for reports
and ``mean_model`` for the g-formula.
"""
