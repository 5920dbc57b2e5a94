"""The sections of the report. Each yields blocks, and none if its tables are empty."""
