"""Let a newer commit take the place of an Argo CD sync that waits for a release."""

from tidegate.features import reload
from tidegate.features.feature import Feature, NoSettings, Runtime, may
from webhook.hooks import Hook
from webhook.rollouts.argocd import sync_hook
from webhook.rollouts.hold import WORKLOADS


def _hooks(runtime: Runtime, _: NoSettings) -> list[Hook]:
    return [sync_hook(runtime.api)] if reload.RELEASES in runtime.enabled else []


FEATURE = Feature(
    "argocd-syncs",
    "End an automatic Argo CD sync that waits for a release, when a newer commit changes what it applied.",
    NoSettings,
    hooks=_hooks,
    permissions=may("webhook", WORKLOADS, "get"),
)
