"""Checks that the effects are well defined and informed by the data."""
