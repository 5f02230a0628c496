"""Utilities that contain no statistics: validation, messages, parallelism and file output."""
