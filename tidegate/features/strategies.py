"""Refuse Rollout strategies that cannot work."""

from tidegate.feature import Feature, NoSettings

FEATURE = Feature("strategies", "Refuse Rollout strategies that cannot work.", NoSettings)
