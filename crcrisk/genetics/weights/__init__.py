"""Parsing and downloading of scoring files."""
