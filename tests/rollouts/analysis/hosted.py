"""Loopback stand-ins for Datadog's scalar API and Amazon's managed Prometheus, after their references."""

import hashlib
import hmac
import json
import re
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs, quote

from tests.rollouts.analysis.endpoint import LoopbackServer, vector

API_KEY, APP_KEY = "0123456789abcdef-api", "fedcba9876543210-app"


class Service(LoopbackServer):
    """`respond` gives the status, the body and the headers. `canned` replies go first."""

    def __init__(self):
        super().__init__(_Handler)
        self.canned = []

    def respond(self, request, body):
        return 200, "", {}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        server = self.server
        server.requests.append((self.path, self.headers, body))
        status, reply, headers = server.canned.pop(0) if server.canned else server.respond(self, body)
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write((reply if isinstance(reply, str) else json.dumps(reply)).encode())

    do_GET = do_POST

    def log_message(self, *_):
        pass


def scalars(*values):
    groups = {"name": "pod_name", "type": "group", "values": [[f"pod-{n}"] for n in range(len(values))]}
    columns = [groups] * (len(values) > 1) + [{"name": "f", "type": "number", "values": list(values)}]
    return {"data": {"type": "scalar_response", "attributes": {"columns": columns}}}


def put_keys(folder, names=("api-key", "app-key")):
    (folder / "datadog").mkdir(exist_ok=True)
    for name, key in zip(names, (API_KEY, APP_KEY), strict=True):
        (folder / "datadog" / name).write_text(f"{key}\n")


class Datadog(Service):
    """`points(query, second)` gives a metric's point, or None. It knows formulas of the form a and a / b."""

    def __init__(self, points=lambda *_: 1):
        super().__init__()
        self.points = points

    @property
    def asked(self):
        return [json.loads(body)["data"]["attributes"] for _, _, body in self.requests]

    def respond(self, request, body):
        if (request.headers["DD-API-KEY"], request.headers["DD-APPLICATION-KEY"]) != (API_KEY, APP_KEY):
            return 403, {"errors": ["Forbidden"]}, {}
        if (request.command, request.path) != ("POST", "/api/v2/query/scalar"):
            return 404, {"errors": ["Not found"]}, {}
        data = json.loads(body)["data"]
        asked, reduced = data["attributes"], {}
        is_sound = data["type"] == "scalar_request" and asked["from"] < asked["to"]
        if not is_sound or request.headers["Content-Type"] != "application/json":
            return 400, {"errors": ["Bad Request"]}, {}
        for query in asked["queries"]:
            if query["data_source"] != "metrics" or not re.fullmatch(r"\w+:[\w.]+\{.*[})]", query["query"]):
                return 400, {"errors": [f"Error parsing query: {query['query']}"]}, {}
            seconds = range(asked["from"] // 1000, asked["to"] // 1000)
            points = [one for second in seconds if (one := self.points(query["query"], second)) is not None]
            reduce = {"sum": sum, "avg": lambda all: sum(all) / len(all), "last": lambda all: all[-1]}
            reduced[query["name"]] = reduce[query["aggregator"]](points) if points else None
        first, *rest = (reduced[name] for name in asked["formulas"][0]["formula"].split(" / "))
        if first is None or not all(rest):
            return 200, scalars(), {}
        return 200, scalars(first / rest[0] if rest else first), {}


def signature_of(secret, scope, time, method, path, headers, body):
    """Signature Version 4, with nothing of the SDK's. `headers` are those that are signed."""
    names = sorted(headers)
    lines = "".join(f"{name}:{' '.join(headers[name].split())}\n" for name in names)
    canonical = "\n".join([method, quote(path), "", lines, ";".join(names), hashlib.sha256(body).hexdigest()])
    text = "\n".join(["AWS4-HMAC-SHA256", time, scope, hashlib.sha256(canonical.encode()).hexdigest()])
    key = f"AWS4{secret}".encode()
    for part in (*scope.split("/"), text):
        key = hmac.digest(key, part.encode(), "sha256")
    return key.hex()


class Amazon(Service):
    """A workspace, with STS at / and Pod Identity's agent at /v1/credentials."""

    def __init__(self, region="eu-west-1", service="aps"):
        super().__init__()
        self.scope, self.lifetime = (region, service), timedelta(hours=1)
        # Each key's secret, its session token, and whose it is.
        self.keys = {"AKIDSTATIC": ("static-secret", None, "user")}
        self.callers, self.tokens = [], []
        self.agent_answers = threading.Event()
        self.agent_answers.set()

    def respond(self, request, body):
        form = {key: values[0] for key, values in parse_qs(body.decode()).items()}
        if request.path == "/v1/credentials":
            self.agent_answers.wait()
            self.tokens.append(request.headers["Authorization"])
            return 200, self._issued("pod", "Token"), {}
        if form.get("Action") == "AssumeRoleWithWebIdentity":
            self.tokens.append(form["WebIdentityToken"])
            return self._assumed(form)
        caller = self._caller(request, body, (self.scope[0], "sts") if "Action" in form else self.scope)
        if caller is None:
            quoted = {"message": f"The Canonical String should have been '{request.headers}'"}
            return 403, quoted, {"x-amzn-ErrorType": "InvalidSignatureException:http://internal.example/"}
        self.callers.append(caller)
        return self._assumed(form) if "Action" in form else (*vector(len(form["query"])), {})

    def _caller(self, request, body, scope):
        pattern = r"AWS4-HMAC-SHA256 Credential=(\w+)/\S+, SignedHeaders=(\S+), Signature=(\w+)"
        found = re.fullmatch(pattern, request.headers["Authorization"] or "")
        if not found or found[1] not in self.keys:
            return None
        (secret, token, caller), time = self.keys[found[1]], request.headers["X-Amz-Date"]
        headers = {name: request.headers[name] for name in found[2].split(";")}
        scope = "/".join([time[:8], *scope, "aws4_request"])
        expected = signature_of(secret, scope, time, request.command, request.path, headers, body)
        is_recent = abs(datetime.now(UTC) - datetime.fromisoformat(time)) < timedelta(minutes=5)
        is_whole = "host" in headers and headers.get("x-amz-security-token") == token
        return caller if found[3] == expected and is_recent and is_whole else None

    def _issued(self, caller, token_field):
        key = f"ASIA{len(self.keys):016}"
        self.keys[key] = secret, token, _ = f"secret/{key}", f"session+token/{key}", caller
        end = f"{datetime.now(UTC) + self.lifetime:%Y-%m-%dT%H:%M:%SZ}"
        return {"AccessKeyId": key, "SecretAccessKey": secret, token_field: token, "Expiration": end}

    def _assumed(self, form):
        fields = self._issued(form["RoleArn"], "SessionToken")
        credentials = "".join(f"<{name}>{value}</{name}>" for name, value in fields.items())
        action = form["Action"]
        result = f"<{action}Result><Credentials>{credentials}</Credentials></{action}Result>"
        return 200, f"<{action}Response>{result}</{action}Response>", {}
