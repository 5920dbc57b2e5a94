"""SQL files, their parsing, and DuckDB connections."""
