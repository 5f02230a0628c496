"""Optimisation and the search for posterior modes."""
