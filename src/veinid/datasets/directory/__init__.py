"""A user's images, labeled by their directories, their file names or a manifest. The directory is never modified."""
