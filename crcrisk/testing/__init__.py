"""Run users' TOML test cases through a project's graph."""
