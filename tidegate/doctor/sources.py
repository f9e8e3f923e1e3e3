"""Whether the controller has what Datadog and AWS will ask of it, before a release needs them."""

from collections.abc import AsyncIterator
from pathlib import PurePosixPath

from cluster.api import Api
from cluster.own_secret import data_of
from cluster.resources import PODS, SECRETS
from rules.analysis.datadog import KEY_FILES
from rules.analysis.hosted import is_datadog
from rules.kube.containers import main_containers, main_containers_in
from rules.kube.objects import Json, dig, mappings_at
from tidegate.doctor.result import Result
from tidegate.errors import Failure
from tidegate.features.analysis import AnalysisSettings
from tidegate.installation import Installation, flag_values, selector_of
from tidegate.settings import options_of, read_settings

# What IRSA and EKS Pod Identity add to a pod, and what a person would.
_AWS_IDENTITIES = {
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_ACCESS_KEY_ID",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_CONFIG_FILE",
}


async def sources(api: Api, found: Installation) -> AsyncIterator[Result]:
    """It has nothing to say of an installation with neither."""
    controller, given = found.deployments.get("controller"), {}
    for option in options_of(AnalysisSettings):
        if values := flag_values(controller, option.flag):
            given[option.name] = values if option.kind == "list" else values[-1]
    try:
        settings = read_settings(AnalysisSettings, given)
    except Failure as error:
        yield Result("failed", f"the controller cannot start: {error}", "Mend the chart's settings.")
        return
    for name, url in settings.metric_sources:
        if is_datadog(url):
            yield await _keys(api, found, name, PurePosixPath(settings.source_credentials, name))
    if signed := ", ".join(settings.signing):
        pods = await api.list(PODS, found.namespace, labels=selector_of("controller"))
        if pods and all(map(_has_aws_identity, pods)):
            yield Result("ok", f"the controller has an AWS identity to sign for {signed}")
        elif pods:
            cure = "Give its account a role with aps:QueryMetrics, by IRSA or Pod Identity, and restart it."
            yield Result(
                "warning", f"only its node's role can sign the controller's queries of {signed}", cure
            )


async def _keys(api: Api, found: Installation, name: str, folder: PurePosixPath) -> Result:
    controller = found.deployments["controller"]
    mounts = [mount for each in main_containers_in(controller) for mount in mappings_at(each, "volumeMounts")]
    near = {one["name"]: PurePosixPath(one["mountPath"]) for one in mounts}
    near = {key: path for key, path in near.items() if folder.is_relative_to(path) or path.parent == folder}
    cure = f"Name a Secret with api-key and app-key in sourceSecrets.{name}."
    if not near:
        return Result("warning", f"source {name} has no keys for Datadog", cure)
    for volume in mappings_at(controller, "spec", "template", "spec", "volumes"):
        secret = dig(volume, "secret", "secretName")
        if secret and near.get(volume["name"]) == folder and not dig(volume, "secret", "items"):
            data = data_of(await api.find(SECRETS, found.namespace, secret) or {})
            if missing := [files[0] for files in KEY_FILES.values() if not any(map(data.get, files))]:
                where = f"Secret {found.namespace}/{secret}"
                return Result("warning", f"source {name} finds no {' or '.join(missing)} in {where}", cure)
            return Result("ok", f"source {name} has both of Datadog's keys")
    return Result("skipped", f"the keys of source {name} are not in a Secret of sourceSecrets")


def _has_aws_identity(pod: Json) -> bool:
    return any(
        each.get("envFrom") or _AWS_IDENTITIES & {one["name"] for one in mappings_at(each, "env")}
        for each in main_containers(pod)
    )
