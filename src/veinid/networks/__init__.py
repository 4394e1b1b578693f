"""The six networks of Lefkovits et al. (2019) and their training."""
