"""Score tables, and the biometric metrics that are computed from them for every method."""
