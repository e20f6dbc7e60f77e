"""Vectors of n-grams, and the two river classifiers that learn from them."""
