"""Python functions as they run on a Spark executor."""

import os
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from crcrisk.engine.execution.engine import Engine
from crcrisk.errors import CrcriskError

OUTCOME_SCHEMA = "id long, outcome binary"


@dataclass(frozen=True)
class ExecutorTask:
    functions: Sequence[Callable[[Engine], Any]]
    origin: str
    spill_directory: Path
    memory_gb: float

    def process_batches(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Call the functions whose indices are in `batches`.

        An error is returned as an outcome and not raised, so that Spark never logs it.
        """
        for index in (index for batch in batches for index in batch["id"].to_pylist()):
            try:
                outcome = self._call_function(index)
            except CrcriskError as error:
                outcome = error
            yield pa.record_batch({"id": [index], "outcome": [pickle.dumps(outcome)]})

    def _call_function(self, index: int) -> Any:
        from pyspark import TaskContext

        # A retry would append its rows to those that the first attempt wrote.
        if (context := TaskContext.get()) and context.attemptNumber():
            raise CrcriskError(
                f"{self.origin} was interrupted on an executor, which may have run out of memory. "
                "Run again: finished tables are kept. `spark.speculation` must be off."
            )
        name = f"{self.spill_directory.name}-{os.getpid()}-{index}"
        with closing(Engine(self.spill_directory.with_name(name), self.memory_gb)) as engine:
            return engine.run_on_worker(self.functions[index], self.origin)


def unpack_outcome(outcome: bytes) -> Any:
    result = pickle.loads(outcome)
    if isinstance(result, CrcriskError):
        raise result
    return result
