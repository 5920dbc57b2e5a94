"""The exception whose message is safe to display."""

from collections.abc import Iterable
from difflib import get_close_matches

_MIN_SIMILARITY = 0.7


class CrcriskError(Exception):
    """Invalid input or settings. The message names the cause and the remedy, never a record."""


def suggest_name(name: str, valid_names: Iterable[str]) -> str:
    """Return a sentence that suggests the closest of `valid_names`, or "" if none is close."""
    candidates = [each for each in sorted(valid_names) if _is_similar(name, each)]
    matches = get_close_matches(name, candidates, n=1, cutoff=0)
    return f" Did you mean '{matches[0]}'?" if matches else ""


def _is_similar(name: str, candidate: str) -> bool:
    # A shared qualifier such as `results.` would make any two names look similar.
    qualifier = name[: name.rfind(".") + 1]
    start = len(qualifier) if candidate.startswith(qualifier) else 0
    typed, valid = name[start:].lower(), candidate[start:].lower()
    is_abbreviation = len(typed) > 2 and valid.startswith(typed)
    is_transposition = sorted(typed) == sorted(valid)
    return (
        is_abbreviation
        or is_transposition
        or bool(get_close_matches(typed, [valid], cutoff=_MIN_SIMILARITY))
    )
