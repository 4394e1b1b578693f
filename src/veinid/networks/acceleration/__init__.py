"""Faster equivalents of PyTorch operations: Winograd, im2col, CUDA graphs and dropout."""
