"""Encoded terms and their values: the data that passes between the steps of a model pipeline."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import pandas as pd

from crcrisk.stats.inference import Flags, Floats, Integers
from crcrisk.stats.subsets import CandidateBlocks
from crcrisk.studies.modelling.dataset import Dataset
from crcrisk.studies.modelling.terms import Factor, Input, InputValues, Term

_MAX_PATTERNS = 500

type DesignColumn = tuple[Factor, ...]
"""The factors whose product is one column of a design matrix."""


@dataclass(frozen=True)
class EncodedTerm:
    """The design columns of one formula term, with their values in `data`."""

    inputs: tuple[Input, ...]
    columns: tuple[DesignColumn, ...]
    data: InputValues

    is_adjustment: ClassVar[bool] = False
    """True for a term that the pipeline adds to those of the spec."""

    def expand_columns(self, slopes: Floats) -> list[tuple[DesignColumn, float]]:
        """Return the products of factors, with coefficients, that equal `slopes` times `block`."""
        return list(zip(self.columns, slopes.tolist(), strict=True))

    @cached_property
    def block(self) -> Floats:
        """Columns by rows."""
        return np.array([self.data.multiply_factors(column) for column in self.columns])

    @cached_property
    def patterns(self) -> tuple[Integers, Floats] | None:
        """Each row's index among the distinct input values, and their block; None if too many."""
        if len(self.inputs) > 1:
            return None
        codes, values = pd.factorize(self.data.values[self.inputs[0].name], use_na_sentinel=False)
        if len(values) > _MAX_PATTERNS:
            return None
        first_rows = np.unique(codes, return_index=True)[1]
        return codes.astype(np.int64), self.block[:, first_rows]


@dataclass(frozen=True)
class DesignMatrix:
    terms: Mapping[str, EncodedTerm]
    dataset: Dataset

    @property
    def columns(self) -> list[DesignColumn]:
        return [column for term in self.terms.values() for column in term.columns]

    @property
    def inputs(self) -> tuple[Input, ...]:
        sources = {source.name: source for term in self.terms.values() for source in term.inputs}
        return tuple(sources.values())

    @property
    def is_missing_indicator(self) -> Flags:
        """One flag a column of `matrix`."""
        return np.array([False, *(len(c) == 1 and c[0].is_missing for c in self.columns)])

    @cached_property
    def matrix(self) -> Floats:
        """Rows by columns, column-major, with the intercept in column 0."""
        blocks = [term.block for term in self.terms.values()]
        return np.vstack([np.ones(len(self.dataset.rows)), *blocks]).T

    @property
    def candidates(self) -> CandidateBlocks:
        """The blocks, outcome and weights of the rows whose weight is not 0."""
        blocks = {name: term.block for name, term in self.terms.items()}
        weights = self.dataset.weights
        data = CandidateBlocks(blocks, self.dataset.outcome, weights)
        return data if weights is None else data.select_rows(weights > 0)

    def locate_columns(self) -> dict[str, range]:
        """Return each term's column indices in `matrix`."""
        edges = np.cumsum([1, *(len(term.columns) for term in self.terms.values())]).tolist()
        return {name: range(*edges[index : index + 2]) for index, name in enumerate(self.terms)}

    def select_terms(self, names: Iterable[str]) -> Self:
        return replace(self, terms={name: self.terms[name] for name in names})

    def replace_dataset(self, dataset: Dataset) -> Self:
        """Return the same rows with the weights of `dataset`, sharing the cached `matrix`."""
        design = replace(self, dataset=dataset)
        vars(design)["matrix"] = self.matrix
        return design

    def replace_values(self, data: InputValues) -> Self:
        """Return the same terms, computed from `data`."""
        return replace(self, terms={n: replace(term, data=data) for n, term in self.terms.items()})

    def build_terms(self, coefficients: Floats) -> tuple[Term, ...]:
        """Return model file terms, given one of `coefficients` a column of `matrix`."""
        return tuple(
            Term(**first.model_dump(), coefficient=slope, times=tuple(others))
            for name, indices in self.locate_columns().items()
            for (first, *others), slope in self.terms[name].expand_columns(coefficients[indices])
        )


def format_column_label(column: DesignColumn) -> str:
    return ":".join(factor.label for factor in column)
