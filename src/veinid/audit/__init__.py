"""The audit of a dataset: unreadable files, duplicates, low-quality samples and label errors."""
