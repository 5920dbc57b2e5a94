"""Genotype readers: one implementation of `base.GenotypeFile` per file format."""
