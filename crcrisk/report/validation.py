"""The report of `validate` and `fit`. Unlike their tables, it is under disclosure control."""

from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from crcrisk.disclosure.policy import DisclosurePolicy
from crcrisk.errors import CrcriskError
from crcrisk.report.data import read_frames
from crcrisk.report.page import REPORT_NAME, build_report
from crcrisk.tables.writer import replace_atomically


def write_validation_report(
    tables: Mapping[str, pd.DataFrame], folder: Path | str, *, source: Path | None = None
) -> Path:
    """Write `report.html` into `folder` under the default disclosure policy, and return its path.

    `tables` is the result of `crcrisk.validate` or `crcrisk.fit`. `source` is their input file,
    which is never overwritten.
    """
    path = Path(folder) / REPORT_NAME
    if source and path.exists() and path.samefile(source):
        raise CrcriskError(f"{path} is also the input. Write the results to another directory.")
    page = build_report(read_frames(tables, DisclosurePolicy())).render_html()
    with replace_atomically(path) as temporary_path:
        temporary_path.write_text(page, encoding="utf-8")
    return path
