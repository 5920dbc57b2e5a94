"""Polygenic scoring: scoring files, genotype readers, variant matching and summation."""
