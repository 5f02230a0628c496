"""Adaptive importance sampling and bridge sampling."""
