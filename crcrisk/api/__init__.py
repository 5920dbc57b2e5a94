"""The operations on a project, one per module. `crcrisk` exports their public functions."""
