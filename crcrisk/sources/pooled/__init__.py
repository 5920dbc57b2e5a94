"""Pooled trial tables, with one row per patient."""
