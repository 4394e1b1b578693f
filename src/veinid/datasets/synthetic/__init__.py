"""Synthetic hand images, so that the pipeline runs without a download."""
