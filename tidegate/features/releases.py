"""Carry out Rollouts."""

from tidegate.feature import Feature, NoSettings

FEATURE = Feature("releases", "Carry out Rollouts.", NoSettings)
