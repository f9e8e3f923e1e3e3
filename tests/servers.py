"""What tests and benchmarks need of a Tidegate process, beyond what the demo does."""

import json
import ssl
from collections.abc import Callable

from rules.kube.objects import Json, condition_of, dig
from tidegate.sandbox import server
from tidegate.sandbox.control_plane import ControlPlane
from tidegate.sandbox.process import wait_until
from webhook.tokens import tokens_in


def unverified_tls() -> ssl.SSLContext:
    """For health checks on loopback, which like a kubelet's have no CA to check against."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.verify_mode = ssl.CERT_NONE
    return context


def hook_path(plane: ControlPlane, name: str) -> str:
    """The path, token and all, at which the API server calls a hook."""
    found = plane.kubectl.get("mutatingwebhookconfigurations,validatingwebhookconfigurations")["items"]
    tokens = {hook: token for each in found for hook, token in tokens_in(each).items()}
    return f"/{name}/{tokens[name]}"


def wait_for_crds(kubectl: Callable[..., str]) -> None:
    """`kubectl wait` fails at once on a CRD that has no conditions yet."""

    def is_established(crd: Json) -> bool:
        return dig(condition_of(crd, "Established"), "status") == "True"

    def all_are() -> bool:
        return all(map(is_established, json.loads(kubectl("get", "crds", "--output=json"))["items"]))

    wait_until(all_are, "the CRDs to be established")


class Server(server.Server):
    def stop(self) -> int:
        return self.process.stop()

    def log_lines(self, event: str = "") -> list[Json]:
        """The structured log so far, or its lines with this `event`."""
        complete = self.log.read_text().split("\n")[:-1]
        lines = [json.loads(line) for line in complete if line.startswith("{")]
        return [line for line in lines if event in ("", line["event"])]
