"""Computation of many polygenic scores in one pass over the genotypes."""
