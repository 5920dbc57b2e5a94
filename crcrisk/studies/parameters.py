"""The `[parameters]` of a study: typed values that its SQL reads from the `settings` schema."""

import operator
from collections.abc import Mapping
from datetime import date
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from crcrisk.config import ConfigModel

type ParameterValue = bool | int | float | str | date | tuple[str, ...]

SQL_TYPES = {bool: "BOOLEAN", int: "INTEGER", float: "DOUBLE", date: "DATE", str: "VARCHAR"}
_BOUNDS = {
    "min": ("ge", operator.ge, "at least"),
    "max": ("le", operator.le, "at most"),
    "above": ("gt", operator.gt, "greater than"),
}


class Parameter(ConfigModel):
    """One parameter. `name = value` is short for `name = { default = value }`."""

    default: ParameterValue
    """The value unless crcrisk.toml overrides it. Its type is the parameter's type."""
    description: str = ""
    """The comment in crcrisk.toml and on the column."""
    min: int | float | str | None = None
    """The inclusive lower bound, or the name of a parameter. For a list, the minimum length."""
    max: int | float | str | None = None
    """The inclusive upper bound, or the name of a parameter."""
    above: int | float | str | None = None
    """The exclusive lower bound, or the name of a parameter."""
    section: Literal["study", "model"] = "study"
    """Whether crcrisk.toml sets it under [<study>] or under [<study>.model]."""
    table: str | None = None
    """Its table in the `settings` schema: by default <study>, or <study>_<parameter> for a list."""
    column: str = "value"
    """For a list: the column of that table."""
    lowercase: bool = False
    """For a list: store the values in lower case."""

    @model_validator(mode="before")
    @classmethod
    def _expand_shorthand(cls, value: Any) -> Any:
        return value if isinstance(value, dict | cls) else {"default": value}

    @property
    def is_list(self) -> bool:
        return isinstance(self.default, tuple)

    def replace_default(self, value: ParameterValue) -> Self:
        return self.model_copy(update={"default": value})

    def build_field(self) -> tuple[Any, Any]:
        """Return the annotation and the field that validate an override of this parameter."""
        field = Field(default=self.default, description=self.description or None)
        if self.is_list:
            min_length = self.min if isinstance(self.min, int) else 0
            return Annotated[tuple[str, ...], Field(min_length=min_length)], field
        bounds: dict[str, Any] = {
            constraint: bound
            for key, (constraint, *_) in _BOUNDS.items()
            if isinstance(bound := getattr(self, key), int | float)
        }
        return Annotated[type(self.default), Field(**bounds)], field


def validate_bounds(parameters: Mapping[str, Parameter]) -> None:
    """Raise ValueError if the value of one of `parameters` violates one of its bounds."""
    for name, parameter in parameters.items():
        for key, (_, is_satisfied, relation) in _BOUNDS.items():
            bound, value = getattr(parameter, key), parameter.default
            if bound is None or parameter.is_list:
                continue
            if isinstance(bound, str) and bound not in parameters:
                raise ValueError(
                    f"{name}.{key} names '{bound}'. The parameters are {', '.join(parameters)}"
                )
            limit = parameters[bound].default if isinstance(bound, str) else bound
            if isinstance(value, str) or not is_satisfied(value, limit):
                label = f"`{bound}` ({limit})" if isinstance(bound, str) else bound
                raise ValueError(f"`{name}` must be {relation} {label}, got {value}")
