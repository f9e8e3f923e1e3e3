"""Each proxy's page of metrics, with the names and labels that its source gives them."""

import asyncio
from collections import Counter

from controller.rollouts.analysis.errors import SourceUnavailable
from controller.rollouts.analysis.measure import Measurement
from rules.analysis.endpoints import Endpoint
from rules.analysis.exposition import series_in
from rules.api.analysis import Check, Compare
from rules.release.status.verdicts import unmeasured

ERRORS = Check(name="errors", interval="2s", compare=Compare(preset="auto-errors"))
SLOW = Check(name="slow", compare=Compare(preset="auto-slow"))


def _timed(name, labels, seconds, bounds, unit=1):
    lines = [f'{name}_bucket{{{labels},le="{bound}"}}' for bound in bounds if seconds * unit <= float(bound)]
    return [*lines, f"{name}_count{{{labels}}}"], [
        f'{name}_bucket{{{labels},le="{each}"}}' for each in bounds
    ]


def traefik(service, code, seconds):
    labels = f'code="{code}",method="GET",protocol="http",service="{service}"'
    raised, zero = _timed("traefik_service_request_duration_seconds", labels, seconds, ["0.1", "0.3", "+Inf"])
    return [f"traefik_service_requests_total{{{labels}}}", *raised], zero


def nginx(canary, code, seconds):
    labels = (
        f'canary="{canary}",controller_class="k8s.io/ingress-nginx",controller_namespace="edge",host="a",'
        f'ingress="web",method="GET",namespace="shop",path="/a\\"}} b",service="web",status="{code}"'
    )
    raised, zero = _timed(
        "nginx_ingress_controller_request_duration_seconds", labels, seconds, ["0.5", "+Inf"]
    )
    return [f"nginx_ingress_controller_requests{{{labels}}}", *raised], zero


def envoy(cluster, code, seconds):
    labels = f'envoy_cluster_name="httproute/shop/web/{cluster}"'
    raised, zero = _timed("envoy_cluster_upstream_rq_time", labels, seconds, ["500", "+Inf"], 1000)
    return [
        f'envoy_cluster_upstream_rq_xx{{envoy_response_code_class="{code // 100}",{labels}}}',
        *raised,
    ], zero


def istio(workload, code, seconds):
    labels = (
        f'reporter="destination",destination_workload="{workload}",destination_workload_namespace="shop",'
        f'request_protocol="http",response_code="{code}",grpc_response_status="",response_flags="-"'
    )
    raised, zero = _timed("istio_request_duration_milliseconds", labels, seconds, ["500", "+Inf"], 1000)
    return [f"istio_requests_total{{{labels}}}", *raised], zero


class Fleet:
    """Stands for `Proxies`, and dials nothing. Its pods are of one proxy, and by default there is one."""

    def __init__(self, proxy, pods=("proxy",)):
        self.proxy, self.pods, self.down = proxy, {pod: Counter() for pod in pods}, set()
        self.ledger = {}

    def serve(self, count, kind, name, code=200, seconds=0.01, pod="proxy"):
        raised, zero = kind(name, code, seconds)
        self.pods[pod].update(dict.fromkeys(zero, 0) | dict.fromkeys(raised, count))

    async def endpoints(self, proxy):
        return [Endpoint(pod, pod, pod) for pod in self.pods] if proxy == self.proxy else []

    async def series(self, _proxy, endpoint, words):
        if endpoint.pod in self.down:
            raise SourceUnavailable("no answer")
        page = "".join(f"{line} {value}\n" for line, value in self.pods[endpoint.pod].items())
        return series_in(page.encode(), words)

    def has(self, _source):
        """It stands for `Sources` too, where none is named."""
        return False

    def measured(self, subject, state=None, check=ERRORS, sources=None):
        measurement = Measurement(None, sources or self, subject, check, self, self.ledger)
        return asyncio.run(measurement.for_release(state or unmeasured(check), None))


def running(pod, address="10.244.0.9", containers=({"name": "web"},), **spec):
    status = pod["status"] | {"phase": "Running", "podIP": address}
    status["containerStatuses"] = [{"name": "web", "containerID": "containerd://1"}]
    return pod | {"spec": {"containers": list(containers)} | spec, "status": status}
