"""Source adapters, which map input files to the `records.*` tables, and code lists."""
