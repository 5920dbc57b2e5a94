"""Validation errors of a study.toml as messages with the file, the key and the allowed values."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAliasType, get_args

from pydantic import BaseModel, ValidationError

from crcrisk.errors import suggest_name


def describe_errors(
    error: ValidationError, root: type[BaseModel], origin: str, prefix: Sequence[str] = ()
) -> str:
    """Return one line per problem of `error`, whose locations start at `prefix` within `root`."""
    lines = [_describe_error(detail, root, [*prefix, *detail["loc"]]) for detail in error.errors()]
    return "\n".join(f"{origin}: {line}" for line in dict.fromkeys(lines))


def _describe_error(detail: Mapping[str, Any], root: type[BaseModel], location: list[Any]) -> str:
    # Pydantic adds the members of a union, such as `tuple[str, ...]`, to the location.
    key = ".".join(str(part) for part in location if "[" not in str(part))
    if detail["type"] == "extra_forbidden":
        valid_keys = _list_keys(root, location[:-1])
        hint = suggest_name(str(location[-1]), valid_keys)
        return f"there is no key {key}.{hint} The allowed keys are {', '.join(valid_keys)}."
    if detail["type"] == "missing":
        return f"{key} is required."
    message = detail["msg"].removeprefix("Value error, ").rstrip(".")
    if detail["type"] != "value_error" and not isinstance(detail["input"], dict):
        message += f", got {detail['input']!r}"
    return f"{key}: {message}." if key else f"{message}."


def _list_keys(model: type[BaseModel], location: Sequence[Any]) -> list[str]:
    """Return the keys of the table at `location`. Dictionary keys and indexes are skipped."""
    for part in location:
        if part in model.model_fields:
            model = _find_model(model.model_fields[part].annotation) or model
    return [field.alias or name for name, field in model.model_fields.items()]


def _find_model(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, TypeAliasType):
        return _find_model(annotation.__value__)
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_find_model, get_args(annotation))), None)
