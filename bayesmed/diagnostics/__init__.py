"""Identification analysis and post-fit checks. Results are plain records."""
