"""Rollouts: their types, their validation, their routes and their releases."""
