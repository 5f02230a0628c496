"""The cross-fitted one-step estimator, with learned nuisances and inverse response weights.

``estimator.py`` runs the stages: ``response.py`` weights the respondents, ``sequential.py``
computes the complete-data influence function, and ``augmentation.py`` makes it orthogonal to the
weights. Only ``settings.py`` and ``result.py`` can be imported without scikit-learn.

References
----------
Liu, Williams, Rudolph and Díaz (2024). General targeted machine learning for modern causal
mediation analysis. arXiv:2408.14620.

Chernozhukov et al. (2018). Double/debiased machine learning for treatment and structural
parameters. Econometrics Journal 21, C1-C68.
"""
