"""Run the pipeline in parallel, find stale results, and compare experiments and commits."""
