"""The benchmarks that the docs report. Run each from the checkout as `python -m benchmarks.NAME`."""
