"""A thread pool for work that releases the GIL, drawn from the process-wide thread budget.

Scoring divides thousands of short steps among threads, so it keeps one pool for a whole run
instead of calling `parallel.map_in_threads` for each step.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from threading import Semaphore
from typing import Self

from crcrisk.parallel import get_thread_count, idle_threads


class Threads:
    def __init__(self, max_count: int | None = None) -> None:
        self._max_count = max_count or get_thread_count()
        self._pool = ThreadPoolExecutor(self._max_count)
        self._count = 1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._pool.shutdown(cancel_futures=True)
        for _permit in range(self._count - 1):
            idle_threads.release()

    def reserve_threads(self) -> int:
        """Take any threads that have become idle; return the count, including the caller's."""
        while self._count < self._max_count and idle_threads.acquire(blocking=False):
            self._count += 1
        return self._count

    def map_items[Item, Result](
        self, function: Callable[[Item], Result], items: Iterable[Item], max_count: int = 1 << 30
    ) -> Iterator[Result]:
        """Start `function` on `items`, on at most `max_count` threads; return ordered results."""
        slots = Semaphore(min(self.reserve_threads(), max_count))

        def run_in_slot(item: Item) -> Result:
            with slots:
                return function(item)

        return self._pool.map(run_in_slot, items)

    def split_range(self, function: Callable[[int, int], None], total: int, step: int = 1) -> None:
        """Call `function(start, stop)` on one partition of `range(total)` per thread, and wait.

        Each `start` is a multiple of `step`.
        """
        size = max(-(-total // (self.reserve_threads() * step)), 1) * step
        futures = [
            self._pool.submit(function, start, min(start + size, total))
            for start in range(size, total, size)
        ]
        function(0, min(size, total))
        for future in futures:
            future.result()
