"""Matching of scoring-file rows to genotype variants."""
