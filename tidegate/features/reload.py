"""Roll workloads when their ConfigMaps or Secrets change."""

from tidegate.feature import Feature, NoSettings

FEATURE = Feature("reload", "Roll workloads when their ConfigMaps or Secrets change.", NoSettings)
