"""Input parsing, coded variables, their supports, and the sampling design."""
