"""Reconcilers: take a key, read current state, ask `rules`, write the difference."""
