"""Flagger's sessionAffinity, as `sticky`."""

from rules.convert.draft import Draft
from rules.convert.fields import Field
from rules.kube.objects import Json
from rules.validation.sticky import COOKIE_NAME, LONGEST_AGE

_DEFAULT_AGE = 86_400


def convert_affinity(draft: Draft, affinity: Field, provider: str) -> None:
    if not affinity:
        return
    if provider not in ("istio", "gatewayapi") or not draft.routing:
        affinity.drop("has no effect in Flagger either, which sets it for Istio and Gateway API alone")
        return
    if not any(step.get("traffic") not in (None, "0%", "100%") for step in draft.steps):
        affinity.drop("has no split by weight to act on")
        return
    sticky: Json = {"maxAgeSeconds": affinity["maxAge"].within(0, LONGEST_AGE) or _DEFAULT_AGE}
    if COOKIE_NAME.fullmatch(affinity["cookieName"].peek("")):
        sticky["cookieName"] = affinity["cookieName"].take("")
    else:
        affinity["cookieName"].drop("has more than letters, digits, dashes and underscores; one is made up")
    given = {key: affinity[key].take("") for key in ("domain", "sameSite")}
    sticky |= {key: value for key, value in given.items() if value}
    if affinity["secure"].take(False):
        sticky["secure"] = True
    affinity["primaryCookieName"].drop("is not needed: both sides set the one cookie")
    if affinity["path"].take("/") != "/":
        affinity["path"].note("changed", "becomes /, so that a page and its scripts meet the same side")
    if not affinity["httpOnly"].take(False):
        affinity.note("changed", "sets a cookie that is HttpOnly, so a page's scripts cannot read it")
    draft.plan["sticky"] = sticky
