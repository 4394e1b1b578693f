"""Preprocessing: crop the detected hand, and compute the image variants that the methods take as input."""
