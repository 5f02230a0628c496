"""Fragments of error messages."""

from collections.abc import Iterable
from difflib import get_close_matches


def format_items(items: Iterable[object], max_count: int = 8) -> str:
    """Join the ``repr`` of the first ``max_count`` items, and count the remainder."""
    texts = [repr(item) for item in items]
    suffix = f" and {len(texts) - max_count} more" if len(texts) > max_count else ""
    return ", ".join(texts[:max_count]) + suffix


def suggest_choices(value: object, choices: Iterable[object]) -> str:
    """Name the choice closest to the invalid ``value``, if any, then list the choices."""
    choices = list(choices)
    choice_by_key = {str(choice).casefold(): choice for choice in choices}
    matches = get_close_matches(str(value).casefold(), choice_by_key, n=1)
    hint = f"Did you mean {choice_by_key[matches[0]]!r}? " if matches else ""
    return f"{hint}The choices are {format_items(choices, 15)}."
