"""A `job` check: one run of a CronJob that its owner has offered for the purpose."""

from copy import deepcopy
from typing import Final

from rules.analysis.subject import Subject
from rules.api.analysis import CHECK_LABEL, Check, Verdict
from rules.api.spec import API_VERSION, KIND, RolloutSpec
from rules.kube.containers import containers_in
from rules.kube.objects import Json, annotations_of, condition_of, labels_of, mapping_at, name_of, uid_of
from rules.marks import digest

# Long enough to read a failed Job's log, and never so short that its result is missed.
_KEPT_SECONDS: Final = 24 * 3600


def job_name(check: Check, rollout: Json, run: object) -> str:
    """The same for the same `run`, so that a restart of the controller makes no second Job."""
    parts = name_of(rollout)[:30].rstrip(".-"), check.name[:20], digest([uid_of(rollout), check, run])
    return "-".join(parts)


def unfit(cron_job: Json | None, name: str, spec: RolloutSpec) -> str:
    """Why it may not be run. The label keeps a Rollout's author from starting any CronJob at will."""
    if cron_job is None:
        return f"CronJob {name} does not exist; create it"
    if "true" not in (labels_of(cron_job).get(CHECK_LABEL), annotations_of(cron_job).get(CHECK_LABEL)):
        return f'CronJob {name} is not offered as a check; label it {CHECK_LABEL}: "true"'
    has_no_service = spec.routing and spec.canary_service == spec.stable_service
    if has_no_service and "TIDEGATE_SERVICE" in str(mapping_at(cron_job, "spec", "jobTemplate")):
        return f"CronJob {name} uses TIDEGATE_SERVICE, but the canary has no Service; use TIDEGATE_POD_IPS"
    return ""


def job_of(cron_job: Json, name: str, subject: Subject) -> Json:
    template = deepcopy(mapping_at(cron_job, "spec", "jobTemplate"))
    side = subject.canary if subject.release else subject.stable
    addresses = [ip for pod in side.pods if (ip := mapping_at(pod, "status").get("podIP"))]
    # Under subsets the only Service leads to stable, whose answers must not pass the canary.
    service = "" if side.is_canary and subject.has_subsets else side.service
    given = {"TIDEGATE_SERVICE": service, "TIDEGATE_POD_IPS": " ".join(addresses)}
    for container in containers_in(template):
        # First, so that the container's own variables can refer to them.
        container["env"] = [{"name": key, "value": given[key]} for key in given] + container.get("env", [])
    owner = {"apiVersion": API_VERSION, "kind": KIND, "name": name_of(subject.rollout)}
    metadata = {
        "name": name,
        "namespace": subject.namespace,
        "labels": labels_of(template),
        "annotations": annotations_of(template) | {"tidegate.dev/reload": "false"},
        "ownerReferences": [owner | {"uid": uid_of(subject.rollout), "controller": True}],
    }
    return {"metadata": metadata, "spec": template["spec"] | {"ttlSecondsAfterFinished": _KEPT_SECONDS}}


def verdict_of(job: Json) -> tuple[Verdict, str]:
    name = f"Job {name_of(job)}"
    if condition_of(job, "Complete").get("status") == "True":
        return Verdict.PASSING, f"{name} succeeded"
    if (failed := condition_of(job, "Failed")).get("status") == "True":
        return Verdict.FAILED, f"{name} failed: {failed.get('message') or failed.get('reason')}"
    return Verdict.PENDING, f"{name} has not finished"
