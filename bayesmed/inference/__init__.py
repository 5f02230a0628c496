"""From a likelihood and priors to posterior draws, independently of what the variables mean.

``density`` is the log posterior and ``modes`` finds its local maxima. ``sampler`` then chooses
between ``importance`` and ``nuts``, optionally in coordinates from ``transport``, and ``pooling``
combines the draws of the modes into a ``Posterior``.
"""
