"""Quoting of identifiers and string literals for DuckDB SQL."""


def quote_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def quote_table_name(name: str) -> str:
    return ".".join(quote_identifier(part) for part in name.split(".", 1))


def quote_literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"
