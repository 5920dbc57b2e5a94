"""Conversion of any exception in a node to a message that contains no participant's value."""

import os
import sysconfig
import traceback
from collections.abc import Callable
from pathlib import Path

import duckdb

from crcrisk.engine.model.node import Query
from crcrisk.engine.sql.database import redact_error
from crcrisk.errors import CrcriskError

_PACKAGE_DIRECTORY = Path(__file__).parents[2]


def run_with_redacted_errors[Result](
    function: Callable[[], Result], origin: str, query: Query | None = None
) -> Result:
    """Call `function`. Any exception is raised as a `CrcriskError` that names `origin`."""
    try:
        return function()
    except CrcriskError as error:
        message = str(error)
    except (Exception, SystemExit) as error:
        if os.environ.get("CRCRISK_DEBUG"):
            traceback.print_exc()
        message = _describe_error(error, origin, query)
    # Outside the handler the exception has no `__context__`, whose message a log would print.
    raise CrcriskError(message)


def _describe_error(error: BaseException, origin: str, query: Query | None) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    frame = [frame for frame in frames if not _is_library_file(Path(frame.filename))][-1]
    # A project's own code can put a value in a file name or in the text of a query.
    if Path(frame.filename).is_relative_to(_PACKAGE_DIRECTORY):
        if isinstance(error, OSError):
            return f"{origin} failed: {error}"
        if isinstance(error, duckdb.Error):
            return str(redact_error(error, origin, query))
    return (
        f"{origin} failed with {type(error).__name__} in {Path(frame.filename).name}, "
        f"line {frame.lineno}. Its message is withheld because it may quote a record; "
        "set CRCRISK_DEBUG=1 to see it in the terminal."
    )


def _is_library_file(path: Path) -> bool:
    if path.is_relative_to(_PACKAGE_DIRECTORY):
        return False
    is_standard = path.is_relative_to(sysconfig.get_path("stdlib"))
    return is_standard or "site-packages" in path.parts or not path.is_absolute()
