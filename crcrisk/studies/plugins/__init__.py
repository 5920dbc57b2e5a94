"""Packaged Python nodes that a study.toml can list under `plugins`."""
