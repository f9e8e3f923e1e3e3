"""A Flagger Canary, which runs a copy of a Deployment and makes its Services and its route."""

from rules.config.names import RELOAD
from rules.convert.draft import Draft, editable
from rules.convert.fields import Field, Unconvertible
from rules.convert.flagger.affinity import convert_affinity
from rules.convert.flagger.metrics import convert_metrics
from rules.convert.flagger.service import convert_service
from rules.convert.flagger.steps import convert_steps
from rules.convert.routers import NO_ROUTER, ROUTERS
from rules.kube.objects import Json, annotations_of


def convert_canary(draft: Draft) -> None:
    spec = draft.source.root["spec"]
    deployment = _convert_target(draft, spec["targetRef"])
    name = spec["service"]["name"].take("") or draft.workload
    convert_service(draft, spec["service"], name, deployment)
    provider = _provider(spec)
    for router in ROUTERS:
        if provider in router.flagger_providers:
            draft.routing = {"service": name} | router.from_flagger(draft, spec, name)
    if not draft.routing and provider != "kubernetes":
        spec["provider"].drop(NO_ROUTER)
    if deadline := spec["progressDeadlineSeconds"]:
        draft.spec["progressDeadlineSeconds"] = deadline.within(1, 2**31 - 1)
    if spec["suspend"].take(False):
        draft.strategy["paused"] = True
    spec["autoscalerRef"].drop("is not needed: the autoscaler scales the Deployment, and has no primary copy")
    spec["revertOnDeletion"].drop("is not needed; turn it off before you delete the Canary")
    analysis = spec["analysis"] or spec["canaryAnalysis"]
    if spec["skipAnalysis"].take(False) or not analysis:
        analysis.drop("is skipped")
        draft.add_step(spec, "100%", 0)
    else:
        convert_steps(draft, analysis, provider)
        convert_affinity(draft, analysis["sessionAffinity"], provider)
        convert_metrics(draft, spec, analysis, provider)


def _convert_target(draft: Draft, ref: Field) -> Json | None:
    if ref["kind"].take("") != "Deployment":
        raise Unconvertible(ref["kind"], "is not Deployment, the only workload that Tidegate releases")
    ref["apiVersion"].take("")
    draft.workload = ref["name"].required("")
    if (given := draft.find("apps", "Deployment", draft.workload)) is None:
        ref.note("todo", f'was not given; give it too, or annotate it {RELOAD}: "true" to release its config')
        return None
    deployment = draft.edit(given)
    editable(deployment, "metadata", "annotations").setdefault(RELOAD, "true")
    given.root.note("changed", f"gets {RELOAD}, for Flagger too releases a change to a ConfigMap or Secret")
    if editable(deployment, "spec").get("replicas") == 0:
        del deployment["spec"]["replicas"]
        given.root["spec"]["replicas"].drop("is the 0 that Flagger wrote; set the primary's number")
    if draft.namespace not in draft.inputs.with_canary:
        _ignore_untracked(draft)
    return deployment


def _ignore_untracked(draft: Draft) -> None:
    for source in draft.given("", "ConfigMap", "disabled") + draft.given("", "Secret", "disabled"):
        if annotations_of(source.obj).get("flagger.app/config-tracking") == "disabled":
            editable(draft.edit(source), "metadata", "annotations")["tidegate.dev/ignore"] = "true"
            source.root.note("changed", "gets tidegate.dev/ignore, for Flagger did not track it")


def _provider(spec: Field) -> str:
    """Without its version. The default is a flag of Flagger's, so the fields have to tell."""
    if named := spec["provider"].take(""):
        return named.partition(":")[0]
    telling = {
        "gatewayapi": spec["service"]["gatewayRefs"],
        "istio": spec["service"]["gateways"] or spec["service"]["trafficPolicy"],
        "nginx": spec["ingressRef"],
    }
    guess = next((name for name, field in telling.items() if field), "")
    taken = f"{guess} is assumed" if guess else "no route is split"
    spec["provider"].note("todo", f"is not set, so {taken}; set it to Flagger's --mesh-provider")
    return guess
