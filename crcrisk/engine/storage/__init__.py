"""Fingerprints, and the store of built tables."""
