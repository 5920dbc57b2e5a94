"""Escaping of text that a spreadsheet would evaluate as a formula."""

import re

_PREFIXES = "-=+@"
FORMULA = rf"^\s*[{_PREFIXES}]"
FORMULA_START = rf"[{_PREFIXES}\s]"
ESCAPED_FORMULA = rf"^'([{_PREFIXES}])"
SIGNED_NUMBER = r"^\s*[-+]?([\d.,]*([eE][-+]?\d+)?|inf)\s*%?$"


def escape_formula(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would otherwise evaluate it."""
    return f"'{text}" if re.match(FORMULA, text) and not re.match(SIGNED_NUMBER, text) else text
