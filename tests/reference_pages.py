"""Generate the reference pages from the code: `python -m tests.reference_pages [PROJECT]`.

tables.md describes the release of PROJECT, or of a new demo project.
"""

import annotationlib
import ast
import dataclasses
import inspect
import re
import sys
import tempfile
import typing
from functools import partial
from itertools import groupby, pairwise

import typer.main
from pydantic import BaseModel

import crcrisk
from crcrisk.cli.app import COMMAND_PANELS, build_app, list_command_names
from crcrisk.project.settings import build_settings_model
from crcrisk.project.settings_file import format_toml, iterate_sections, list_values
from crcrisk.sources.custom.adapter import CustomSourceSettings
from crcrisk.studies.spec import StudySpec
from tests.doc_examples import CHECKOUT

REFERENCE_DIRECTORY = CHECKOUT / "docs" / "reference"
MARKER = "<!-- `make docs` generates the rest of this page. -->"
TABLE_COMMENTS = """
    select c.schema_name || '.' || c.table_name as name, t.comment as description, column_name, data_type, c.comment
    from duckdb_columns() as c
    join (
        select schema_name, table_name, comment from duckdb_tables()
        union all select schema_name, view_name, comment from duckdb_views()
    ) as t using (schema_name, table_name)
    where database_name = 'crcrisk' and not c.internal
    order by name, column_index
"""


def render_page(name, blocks):
    """Keep the page's text above MARKER, and append `blocks`."""
    introduction = (REFERENCE_DIRECTORY / name).read_text().partition(MARKER)[0]
    return "\n\n".join(filter(None, [introduction + MARKER, *blocks])) + "\n"


def format_table(headers, rows):
    lines = [
        "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in row) + " |"
        for row in rows
    ]
    return (
        "\n".join([f"| {' | '.join(headers)} |", "|---" * len(headers) + "|", *lines])
        if lines
        else ""
    )


def read_docstring(definition):
    """Return the docstring as Markdown, ignoring the signature that a dataclass generates."""
    text = inspect.cleandoc(definition.__doc__ or "")
    if text.startswith(f"{definition.__name__}("):
        return ""
    return re.sub(
        r"^(Args|Attributes|Returns|Raises):\n((?:    .*\n?)+)",
        format_docstring_section,
        text,
        flags=re.MULTILINE,
    ).rstrip()


def format_docstring_section(match):
    if match[1] not in ("Args", "Attributes"):
        return f"{match[1]}: {' '.join(match[2].split())}\n"
    entries = re.findall(r"^    (\S.*?): (.*(?:\n     .*)*)", match[2], re.MULTILINE)
    return format_table(["Name", "Meaning"], [(f"`{name}`", text) for name, text in entries]) + "\n"


def format_default(value):
    return "" if value is None else f"`{format_toml(value)}`"


def describe_field(field):
    choices = [
        f"`{format_toml(choice)}`"
        for choice in list_type_arguments(field.annotation)
        if isinstance(choice, str)
    ]
    description = field.description or ""
    is_listed = all(choice.strip('`"') in description for choice in choices)
    return description if is_listed else f"{description} One of {', '.join(choices)}."


def list_type_arguments(annotation):
    """Return the leaves of a generic type: its classes and literal values."""
    if isinstance(annotation, typing.TypeAliasType):
        return list_type_arguments(annotation.__value__)
    arguments = typing.get_args(annotation)
    if typing.get_origin(annotation) is typing.Annotated:
        arguments = arguments[:1]
    return [leaf for argument in arguments for leaf in list_type_arguments(argument)] or [
        annotation
    ]


def generate_settings():
    first_section_by_row = {}
    for prefix, section in iterate_sections(build_settings_model()()):
        title = f"`[{prefix.removesuffix('.')}]`" if prefix else "Top level"
        rows, repeated = [], {}
        for name, value in list_values(section):
            row = (
                f"`{name}`",
                format_default(value),
                describe_field(type(section).model_fields[name]),
            )
            if first_section_by_row.setdefault(row, title) == title:
                rows.append(row)
            else:
                repeated.setdefault(first_section_by_row[row], []).append(row[0])
        yield from [
            f"## {title}",
            read_docstring(type(section)),
            format_table(["Setting", "Default", "Meaning"], rows),
        ]
        yield from (f"As in {other}: {', '.join(names)}." for other, names in repeated.items())
    yield from describe_model(CustomSourceSettings, "sources.NAME.")


def describe_model(model, prefix="", first_section_by_row=None):
    first_section_by_row = {} if first_section_by_row is None else first_section_by_row
    title = f"`[{prefix.removesuffix('.')}]`" if prefix else "Top level"
    rows, repeated_sections, subsections = [], {}, []
    for attribute, field in model.model_fields.items():
        name = field.alias or attribute
        models = [
            leaf
            for leaf in list_type_arguments(field.annotation)
            if isinstance(leaf, type) and issubclass(leaf, BaseModel)
        ]
        default = None if field.is_required() else field.get_default(call_default_factory=True)
        default_text = (
            "required" if field.is_required() else "" if models else format_default(default)
        )
        row = (f"`{name}`", default_text, describe_field(field))
        if first_section_by_row.setdefault(row, title) != title:
            repeated_sections[first_section_by_row[row]] = [
                *repeated_sections.get(first_section_by_row[row], []),
                row[0],
            ]
            continue
        rows.append(row)
        is_mapping = typing.get_origin(field.annotation) is dict
        subsections += [(nested, f"{prefix}{name}.{'NAME.' * is_mapping}") for nested in models]
    yield from [
        f"## {title}",
        read_docstring(model),
        format_table(["Key", "Default", "Meaning"], rows),
    ]
    yield from (f"As in {other}: {', '.join(names)}." for other, names in repeated_sections.items())
    for nested, nested_prefix in subsections:
        yield from describe_model(nested, nested_prefix, first_section_by_row)


def generate_commands():
    root = typer.main.get_command(build_app(list_command_names()))
    yield from ["## Global options", format_parameters(root)]
    for panel, names in COMMAND_PANELS.items():
        yield f"## {panel}"
        for name in filter(root.commands.__contains__, names):
            subcommands = getattr(root.commands[name], "commands", {"": root.commands[name]})
            for subcommand_name, command in subcommands.items():
                yield from [
                    f"### {name} {subcommand_name}".rstrip(),
                    command.help,
                    format_parameters(command),
                ]


def format_parameters(command):
    context, rows = typer.Context(command), []
    for parameter in command.get_params(context)[:-1]:  # The last is --help.
        if parameter.param_type_name == "argument":
            name = parameter.metavar or parameter.name.upper()
        else:
            value = "" if parameter.is_flag else parameter.display_type_rich(context)
            name = f"{', '.join(parameter.opts)} {value}".rstrip()
        default = "" if parameter.default in (None, False) else f"`{parameter.default}`"
        rows.append(
            (f"`{name}`", "required" if parameter.required else default, parameter.help or "")
        )
    return format_table(["Parameter", "Default", "Meaning"], rows)


def generate_python_api():
    definitions = {name: getattr(crcrisk, name) for name in sorted(crcrisk.__all__, key=str.lower)}
    classes = {name: value for name, value in definitions.items() if isinstance(value, type)}
    yield "## Functions"
    for name, function in definitions.items():
        if name not in classes:
            yield from [
                f"### {name}",
                f"```python skip\ncrcrisk.{name}{format_signature(function, 88)}\n```",
                read_docstring(function),
            ]
            return_type = annotationlib.get_annotations(
                function, format=annotationlib.Format.STRING
            ).get("return", "")
            for word in re.findall(r"\w+", return_type):
                if (
                    dataclasses.is_dataclass(result_class := function.__globals__.get(word))
                    and word != "Node"
                ):
                    classes[word] = result_class
    yield "## Classes"
    for name, definition in sorted(classes.items()):
        yield from [
            f"### {name}",
            read_docstring(definition),
            format_table(["Member", "Meaning"], list_members(definition)),
        ]


def format_signature(function, max_width=None):
    signature = inspect.signature(function, annotation_format=annotationlib.Format.STRING)
    return signature.format(max_width=max_width, quote_annotation_strings=False)


def list_members(definition):
    """Yield the public fields, and the public methods that have a docstring."""
    body = ast.parse(inspect.getsource(definition)).body[0].body
    for statement, following in pairwise([*body, None]):
        if isinstance(statement, ast.AnnAssign) and not statement.target.id.startswith("_"):
            description = following.value.value if isinstance(following, ast.Expr) else ""
            yield f"`{statement.target.id}: {ast.unparse(statement.annotation)}`", description
        elif (
            isinstance(statement, ast.FunctionDef)
            and not statement.name.startswith("_")
            and ast.get_docstring(statement)
        ):
            parameters = ", ".join(argument.arg for argument in statement.args.args[1:])
            is_property = any(
                "property" in ast.unparse(decorator) for decorator in statement.decorator_list
            )
            yield (
                f"`{statement.name}{'' if is_property else f'({parameters})'}`",
                ast.get_docstring(statement),
            )


def generate_tables(project):
    comments = crcrisk.sql(TABLE_COMMENTS, project).itertuples()
    for (name, description), columns in groupby(comments, lambda row: (row.name, row.description)):
        rows = []
        for (dtype, comment), group in groupby(columns, lambda row: (row.data_type, row.comment)):
            names = [f"`{row.column_name}`" for row in group]
            rows.append(
                (f"{names[0]}, ..." if len(names) > 8 else ", ".join(names), dtype.lower(), comment)
            )
        yield from [f"### {name}", description, format_table(["Column", "Type", "Meaning"], rows)]


GENERATORS = {
    "settings.md": generate_settings,
    "study-spec.md": partial(describe_model, StudySpec),
    "commands.md": generate_commands,
    "python-api.md": generate_python_api,
}


def write_page(name, blocks):
    (REFERENCE_DIRECTORY / name).write_text(render_page(name, blocks))


def main():
    from tests.conftest import RELEASED_PEOPLE

    for name, generate_blocks in GENERATORS.items():
        write_page(name, generate_blocks())
    with tempfile.TemporaryDirectory() as directory:
        if len(sys.argv) == 1:
            crcrisk.demo(directory, people=RELEASED_PEOPLE)
        write_page("tables.md", generate_tables(sys.argv[1] if sys.argv[1:] else directory))


if __name__ == "__main__":
    main()
