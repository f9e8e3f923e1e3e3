"""Tidegate beside its peers, in one run. See docs/dev/benchmarks.md."""
