"""Keep node ports reachable under default-deny."""

from tidegate.feature import Feature, NoSettings

FEATURE = Feature("node-ports", "Keep node ports reachable under default-deny.", NoSettings)
