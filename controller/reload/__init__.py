"""Rolls workloads whose config changed."""
