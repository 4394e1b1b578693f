"""The base of every package: errors, typed params, paths, progress bars and atomic writes."""
