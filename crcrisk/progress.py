"""Progress output on standard error: a bar in a terminal, lines in a log, off by default."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_LOG_INTERVAL_SECONDS = 10
_BAR_INTERVAL_SECONDS = 0.5
_BAR_WIDTH = 30
_CLEAR_LINE = "\r\033[K"
_enabled = False


def enable_output(enabled: bool = True) -> None:
    global _enabled
    _enabled = enabled


def is_enabled() -> bool:
    return _enabled


def log_info(message: str) -> None:
    """Write `message` as one line, replacing any progress bar that another thread has drawn."""
    _write_stderr(f"{_CLEAR_LINE * sys.stderr.isatty()}{message}\n")


@contextmanager
def track_progress(description: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yield a function to call with each completed amount of `total`."""
    is_terminal = sys.stderr.isatty()
    interval = _BAR_INTERVAL_SECONDS if is_terminal else _LOG_INTERVAL_SECONDS
    completed, updated_at = 0.0, time.monotonic()

    def add_progress(amount: float) -> None:
        nonlocal completed, updated_at
        completed += amount
        if time.monotonic() - updated_at < interval:
            return
        updated_at = time.monotonic()
        fraction = min(completed / total, 1.0) if total else 1.0
        if is_terminal:
            bar = ("#" * round(_BAR_WIDTH * fraction)).ljust(_BAR_WIDTH, "-")
            _write_stderr(f"{_CLEAR_LINE}  {description} {bar} {fraction:.0%}")
        else:
            log_info(f"  {description}: {fraction:.0%}")

    try:
        yield add_progress
    finally:
        _write_stderr(_CLEAR_LINE * is_terminal)


def _write_stderr(text: str) -> None:
    if _enabled:
        print(text, end="", file=sys.stderr, flush=True)
