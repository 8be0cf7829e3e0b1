"""Pearson correlation and Case Matching Similarity for all pairs of series."""
