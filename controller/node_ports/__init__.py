"""Keeps a NetworkPolicy for each exposed Service."""
