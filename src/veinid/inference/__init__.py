"""Inference on raw images with trained runs and matchers, outside the pipeline."""
