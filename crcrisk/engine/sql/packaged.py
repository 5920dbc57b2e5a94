"""The location of the packaged SQL and code lists."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[2]
# The directory is inside the package in a wheel, and beside it in a checkout.
PACKAGED_SQL = _PACKAGE / "sql" if (_PACKAGE / "sql").is_dir() else _PACKAGE.parent / "sql"
