"""Dagster definitions generated from a project's table graph."""
