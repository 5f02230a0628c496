"""Sensitivity of the effects to assumptions that the data cannot test."""
