"""User-defined source tables."""
