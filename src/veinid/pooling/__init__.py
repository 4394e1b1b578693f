"""Pooled VGG-16 activations with an SVM, after Wang et al. (2019)."""
