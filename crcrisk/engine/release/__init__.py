"""Atomic, read-only releases."""
