"""The chart's way to name metric sources and to give them credentials."""

import asyncio

from rules.kube.objects import name_of
from tidegate.doctor.sources import sources
from tidegate.installation import Installation
from tools import chart
from tools.generate import CHART


def test_both_halves_know_the_sources_and_only_the_controller_has_their_secrets():
    flags = (
        "--set=settings.metricSources={default=http://a,thanos=https://b}",
        "--set=sourceSecrets.thanos=reader",
    )
    pods = {
        each["metadata"]["name"]: each["spec"]["template"]["spec"]
        for each in chart.render(CHART, *flags)
        if each["kind"] == "Deployment"
    }
    for pod in pods.values():
        assert "--metric-sources=default=http://a,thanos=https://b" in pod["containers"][0]["args"]
    controller = pods["tidegate-controller"]
    [volume] = [each for each in controller["volumes"] if "secret" in each]
    mounts = {each["name"]: each["mountPath"] for each in controller["containers"][0]["volumeMounts"]}
    assert (volume["secret"]["secretName"], mounts[volume["name"]]) == (
        "reader",
        "/etc/tidegate/sources/thanos",
    )
    assert "reader" not in str(pods["tidegate-webhook"])


class Stored:
    def __init__(self, keys, variables):
        self.secret = keys and {"data": dict.fromkeys(keys, "a2V5")}
        self.pod = {"spec": {"containers": [{"env": [{"name": name} for name in variables]}]}}

    async def find(self, _resource, _namespace, name):
        return self.secret if name == "keys" else None

    async def list(self, *_, **__):
        return [self.pod]


def test_doctor_finds_what_the_charts_hosted_sources_lack():
    def installed(*flags):
        named = "--set=settings.metricSources={datadog=datadoghq.eu,default=https://amp.example.com}"
        rendered = chart.render(CHART, named, "--set=settings.sigv4Sources={default=eu-west-1}", *flags)
        [controller] = [
            one for one in rendered if (one["kind"], name_of(one)) == ("Deployment", "tidegate-controller")
        ]
        return Installation("tidegate-system", {}, {"controller": controller})

    def diagnosed(found, keys=(), variables=()):
        async def results():
            return [f"{one.status}: {one.message}" async for one in sources(Stored(keys, variables), found)]

        return asyncio.run(results())

    assert diagnosed(installed()) == [
        "warning: source datadog has no keys for Datadog",
        "warning: only its node's role can sign the controller's queries of default",
    ]
    found = installed("--set=sourceSecrets.datadog=keys")
    assert "finds no api-key or app-key in Secret tidegate-system/keys" in diagnosed(found)[0]
    assert "finds no app-key in" in diagnosed(found, ["api-key"])[0]
    whole = diagnosed(found, ["api-key", "datadog_application_key"], ["AWS_WEB_IDENTITY_TOKEN_FILE"])
    assert [one[:2] for one in whole] == ["ok", "ok"]
    assert diagnosed(Installation("tidegate-system", {}, {})) == []
