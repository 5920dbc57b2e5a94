"""The elements of a page and of its charts. All text is plain, and is escaped when rendered."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

type Style = int | Literal["muted", "reference", "published"]
"""An integer is an index into the palette."""
type Limits = tuple[float, float]


@dataclass(frozen=True)
class Axis:
    label: str
    scale: Literal["linear", "log", "percent"] = "linear"
    bounds: tuple[float | None, float | None] = (None, None)
    ticks: Sequence[float] = ()


@dataclass(frozen=True)
class Series:
    label: str
    """The legend entry; empty for none."""
    points: Sequence[tuple[float, float]]
    style: Style = 0
    kind: Literal["line", "markers", "steps"] = "line"
    limits: Sequence[Limits] = ()
    """One pair for each point: bars for markers, and a band otherwise."""


@dataclass(frozen=True)
class Plot:
    title: str
    x: Axis
    y: Axis
    series: Sequence[Series]


@dataclass(frozen=True)
class ForestRow:
    """One estimate of a forest plot, or a heading if it has no `text`."""

    label: str
    text: str = ""
    estimate: float | None = None
    limits: Limits | None = None
    note: str = ""
    style: Style = 0


@dataclass(frozen=True)
class Forest:
    title: str
    axis: Axis
    reference: float
    rows: Sequence[ForestRow]


@dataclass(frozen=True)
class Stage:
    label: str
    size: str
    exclusions: Sequence[tuple[str, str]] = ()
    """Each reason for leaving before the next stage, with its count."""


@dataclass(frozen=True)
class Flow:
    stages: Sequence[Stage]
    branches: Sequence[Stage] = ()
    """The groups into which the last stage divides."""


type Chart = Plot | Forest | Flow


@dataclass(frozen=True)
class Paragraph:
    text: str
    lead: str = ""
    """Opening words, set in bold."""
    is_warning: bool = False


@dataclass(frozen=True)
class Bullets:
    items: Sequence[str]


@dataclass
class Table:
    name: str
    """The identifier by which checklists refer to the table."""
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    """A row with one cell is a heading."""
    note: str = ""
    text_columns: int = 1
    """The number of leading columns that are text. The others are numeric."""
    number: int = 0


@dataclass
class Figure:
    name: str
    """The identifier for checklists, and part of the file name in an export."""
    title: str
    caption: str
    panels: Sequence[Chart]
    number: int = 0


type Block = Paragraph | Bullets | Table | Figure


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Chapter:
    name: str
    """The anchor in the page."""
    title: str
    sections: Sequence[Section]
