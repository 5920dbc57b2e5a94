"""Validate `crcrisk.toml`, and render one with a comment for every setting."""

import textwrap
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from crcrisk.errors import CrcriskError, suggest_name
from crcrisk.project.settings import Settings, build_settings_model


def parse_settings(
    values: Mapping[str, Any], origin: Path | str, root: Path | None = None
) -> Settings:
    """Validate `values` against the settings of the packaged studies and of those under `root`.

    `origin` names the values in errors. If it is a settings file, its directory is the `root`.
    """
    model = build_settings_model(root or (origin.parent if isinstance(origin, Path) else None))
    try:
        return model.model_validate(values)
    except ValidationError as error:
        messages = [_format_error(detail, model()) for detail in error.errors()]
        raise CrcriskError(f"{origin}: " + "\n".join(messages)) from None


def render_settings(settings: Settings) -> str:
    """Return `settings` as TOML, with the values that equal their defaults commented out."""
    defaults = dict(iterate_sections(type(settings)()))
    lines = []
    for prefix, section in iterate_sections(settings):
        lines += ["", f"[{prefix.removesuffix('.')}]"] if prefix else []
        lines += _wrap_comment(type(section).__doc__)
        default_values = dict(defaults.get(prefix) or type(section).model_construct())
        for name, value in list_values(section):
            if description := type(section).model_fields[name].description:
                lines += ["", *_wrap_comment(description)]
            assignment = f"{name} = {format_toml(value)}"
            is_default = name in default_values and value == default_values[name]
            lines.append(f"# {assignment}" if is_default else assignment)
    return "\n".join(lines) + "\n"


def iterate_sections(section: BaseModel, prefix: str = "") -> Iterator[tuple[str, BaseModel]]:
    """Yield `section` and its nested sections, each with the dotted prefix of its settings."""
    yield prefix, section
    for name, value in section:
        for path, subsection in _find_subsections(name, value).items():
            yield from iterate_sections(subsection, f"{prefix}{path}.")


def list_values(section: BaseModel) -> list[tuple[str, Any]]:
    """Return the (name, value) pairs of `section` that are not nested sections."""
    return [(name, value) for name, value in section if not _find_subsections(name, value)]


def format_toml(value: object) -> str:
    """Format `value` as inline TOML. None, which TOML lacks, becomes `...`."""
    import tomlkit

    if isinstance(value, BaseModel):
        value = value.model_dump(exclude_none=True, by_alias=True)
    if isinstance(value, dict):
        pairs = [f"{tomlkit.key(k).as_string()} = {format_toml(v)}" for k, v in value.items()]
        return f"{{ {', '.join(pairs)} }}" if pairs else "{}"
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(format_toml, value))}]"
    return "..." if value is None else tomlkit.item(value).as_string()


def _find_subsections(name: str, value: object) -> dict[str, BaseModel]:
    if isinstance(value, dict):
        return {f"{name}.{key}": item for key, item in value.items() if isinstance(item, BaseModel)}
    return {name: value} if isinstance(value, BaseModel) else {}


def _format_error(detail: Mapping[str, Any], defaults: Settings) -> str:
    path = ".".join(map(str, detail["loc"]))
    if detail["type"] != "extra_forbidden":
        return f"{path}: {detail['msg'].removeprefix('Value error, ').rstrip('.')}."
    paths = [prefix + name for prefix, section in iterate_sections(defaults) for name, _ in section]
    namesakes = [other for other in paths if other.split(".")[-1] == detail["loc"][-1]]
    # Prefer a namesake in the same top-level section.
    namesakes.sort(key=lambda other: other.split(".")[0] != detail["loc"][0])
    hint = f" Did you mean '{namesakes[0]}'?" if namesakes else suggest_name(path, paths)
    return f"there is no setting {path}.{hint}"


def _wrap_comment(text: str | None) -> list[str]:
    words = " ".join((text or "").split())
    return textwrap.wrap(words, 100, initial_indent="## ", subsequent_indent="## ")
