"""Immutable descriptions of tables, nodes and checks."""
