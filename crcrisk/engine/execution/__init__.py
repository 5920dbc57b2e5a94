"""Scheduling, building and checking nodes on DuckDB or Spark."""
