"""Send notifications of reloads and release outcomes."""

from tidegate.feature import Feature, NoSettings

FEATURE = Feature("notifications", "Send notifications of reloads and release outcomes.", NoSettings)
