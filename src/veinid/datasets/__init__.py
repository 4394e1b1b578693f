"""Image sources, and their split into training, validation and test sets."""
