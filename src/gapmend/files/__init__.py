"""Station files in and out."""
