"""Matchers that need no training: each compares a probe template with a reference template."""
