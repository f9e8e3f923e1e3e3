"""Each kubeconfig is given to the real kubectl and to Tidegate, and the API server says who has come."""

import asyncio
import base64
import json
import os
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qs

import pytest
import yaml

from certs.issue import KeyPair
from cluster.api import Api
from cluster.errors import ClusterError
from tests.server.proxies import Proxy
from tests.server.steps import account

# They disturb nothing, so they may run beside the other tests of the shared server.
pytestmark = pytest.mark.usefixtures("server")

WHO_AM_I = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
REVIEW = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
EXEC_V1 = "client.authentication.k8s.io/v1"


class Clients:
    """Writes kubeconfigs, and asks both clients who they are under the KUBECONFIG of the moment."""

    def __init__(self, plane, folder, monkeypatch):
        self.plane, self.folder, self.setenv = plane, folder, monkeypatch.setenv
        self.cluster = {"server": plane.url, "certificate-authority": str(plane.folder / "ca.crt")}
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)

    def token(self, user):
        return yaml.safe_load(self.plane.kubeconfig_of(user).read_text())["users"][0]["user"]["token"]

    def config(self, user=None, cluster=None, name="a"):
        return {
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": name, "user": name, "namespace": name}}],
            "clusters": [{"name": name, "cluster": self.cluster | (cluster or {})}],
            "users": [{"name": name, "user": {"token": self.token("admin")} if user is None else user}],
        }

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else yaml.safe_dump(content).encode())
        return path

    def use(self, *configs):
        """Each file gets a folder of its own, named by its position. None is a file that is missing."""
        paths = [
            self.folder / "absent" if config is None else self.write(f"{position}/config", config)
            for position, config in enumerate(configs)
        ]
        self.setenv("KUBECONFIG", ":".join(map(str, paths)))

    def plugin(self, status, before="", **fields):
        answer = json.dumps({"apiVersion": EXEC_V1, "kind": "ExecCredential", "status": status})
        self.write("0/login", f"#!/bin/sh\n{before}\ncat <<'END'\n{answer}\nEND\n".encode()).chmod(0o700)
        return {"exec": {"apiVersion": EXEC_V1, "command": "./login", "interactiveMode": "Never", **fields}}

    def kubectl(self, *args):
        command = [self.plane.kubectl.program, *args]
        return subprocess.run(command, input=json.dumps(REVIEW), capture_output=True, text=True, check=False)

    def kubectls_user(self):
        done = self.kubectl("create", "--raw", WHO_AM_I, "-f", "-")
        return None if done.returncode else json.loads(done.stdout)["status"]["userInfo"]

    def tidegates_user(self):
        async def ask():
            async with Api.connect() as api:
                self.namespace = await api.default_namespace()
                return (await api.request("POST", WHO_AM_I, REVIEW))["status"]["userInfo"]

        return asyncio.run(ask())

    def both_are(self, username):
        user = self.kubectls_user()
        assert user and user["username"] == username
        assert self.tidegates_user() == user
        return user

    def both_refuse(self, cause):
        assert self.kubectls_user() is None
        with pytest.raises(ClusterError, match=cause):
            self.tidegates_user()


@pytest.fixture
def clients(plane, tmp_path, monkeypatch):
    return Clients(plane, tmp_path, monkeypatch)


def test_the_first_file_to_set_a_value_wins(clients):
    first, other = clients.config(), {"token": clients.token("tidegate")}
    second = clients.config(other, name="b")
    clients.use(first, clients.config(other, {"server": "https://127.0.0.1:1"}), second)
    clients.both_are("admin")
    assert clients.namespace == "a"
    clients.use(None, b"", b"# nothing\n", first | {"current-context": ""}, second)
    clients.both_are("tidegate")
    assert clients.namespace == "b"


def test_a_path_is_relative_to_the_file_that_gives_it(clients):
    clients.write("0/ca.crt", (clients.plane.folder / "ca.crt").read_bytes())
    clients.write("1/token", f" {clients.token('tidegate')}\r\n".encode())
    whole = clients.config({"tokenFile": "token"}, {"certificate-authority": "ca.crt"})
    clients.use(whole | {"users": None}, {"users": whole["users"]})
    clients.both_are("tidegate")


def test_a_client_certificate_comes_from_a_file_from_data_or_from_a_plugin(clients):
    certificate, key = ((clients.plane.folder / f"client.{part}").read_bytes() for part in ("crt", "key"))
    subject = KeyPair(certificate, key).certificate.subject.rfc4514_string().removeprefix("CN=")
    clients.write("1/user.crt", certificate)
    clients.write("1/user.key", key)
    whole = clients.config({"client-certificate": "user.crt", "client-key": "user.key"})
    clients.use(whole | {"users": []}, {"users": whole["users"]})
    clients.both_are(subject)
    data = {"client-certificate-data": certificate, "client-key-data": key}
    clients.use(clients.config({name: base64.b64encode(pem).decode() for name, pem in data.items()}))
    clients.both_are(subject)
    given = {"clientCertificateData": certificate.decode(), "clientKeyData": key.decode()}
    clients.use(clients.config(clients.plugin(given)))
    clients.both_are(subject)


def test_the_server_is_trusted_by_its_authority_alone(clients):
    def use(**fields):
        clients.use(clients.config(cluster={"certificate-authority": "", **fields}))

    def data(pem):
        return {"certificate-authority-data": base64.b64encode(pem).decode()}

    use(**data("# Zertifikat für Köln\n".encode() + (clients.plane.folder / "ca.crt").read_bytes()))
    clients.both_are("admin")
    use(**data((clients.plane.folder / "client.crt").read_bytes()))
    clients.both_refuse("certificate verify failed")
    use(**data(b"\n"))
    clients.both_refuse("certificate-authority-data holds no PEM block")
    use(**{"insecure-skip-tls-verify": True})
    clients.both_are("admin")


def test_a_retired_auth_provider_is_refused(clients):
    clients.use(clients.config({"auth-provider": {"name": "gcp", "config": {"access-token": "a"}}}))
    clients.both_refuse("'gcp' is retired; use a credential plugin")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it_is_read(clients, encoding):
    clients.use(json.dumps(clients.config(), indent="\t").replace("\n", "\r\n").encode(encoding))
    clients.both_are("admin")


def test_impersonation_is_carried_out_whole(clients):
    extra = {"example.com/reason": ["one", "two"]}
    as_other = {"as": "dana", "as-uid": "7", "as-groups": ["dev", "ops"], "as-user-extra": extra}
    clients.use(clients.config({"token": clients.token("admin"), **as_other}))
    user = clients.both_are("dana")
    assert (user["uid"], user["groups"][:2], user["extra"]) == ("7", ["dev", "ops"], extra)
    clients.use(clients.config({"token": clients.token("admin"), "as-groups": ["dev"]}))
    clients.both_refuse("without impersonating a user")


def test_a_token_file_comes_before_a_token_and_a_token_before_a_plugin(clients):
    clients.write("0/token", clients.token("tidegate").encode())
    clients.use(clients.config({"token": clients.token("admin"), "tokenFile": "token"}))
    clients.both_are("tidegate")
    plugin = clients.plugin({"token": clients.token("tidegate")})
    clients.use(clients.config({"token": clients.token("admin"), **plugin}))
    clients.both_are("admin")
    clients.use(clients.config({"token": "", "auth-provider": None, **plugin}))
    clients.both_are("tidegate")


def test_a_plugin_is_told_the_same_and_its_prompt_is_shown(clients, capfd):
    told = clients.folder / "told"
    plugin = clients.plugin(
        {"token": clients.token("tidegate")},
        f'echo "[$1, $REALM, $KUBERNETES_EXEC_INFO]" >>{told}; echo open this page >&2',
        args=["1"],
        env=[{"name": "REALM", "value": "2"}],
        provideClusterInfo=True,
    )
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": "shop"}}
    clients.use(clients.config(plugin, {"extensions": [extension]}))
    clients.both_are("tidegate")
    by_kubectl, by_tidegate = map(json.loads, told.read_text().replace("\n]", "]").splitlines())
    assert by_tidegate == by_kubectl
    assert "open this page" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("before", "fields", "cause"),
    [
        ("exit 3", {}, "login of user 'a' failed with exit code 3"),
        ("", {"command": "no-such-login", "installHint": "Install it."}, "cannot be run: .*Install it"),
        ("echo Welcome", {}, "printed no ExecCredential"),
        ("", {"apiVersion": f"{EXEC_V1}beta1"}, f"answered in {EXEC_V1}, not"),
        ("", {}, "neither a token nor a certificate"),
    ],
)
def test_a_plugin_that_fails_stops_the_command(clients, before, fields, cause):
    clients.use(clients.config(clients.plugin({}, before, **fields)))
    clients.both_refuse(cause)


def test_what_a_context_names_must_be_there_once(clients):
    whole = clients.config()
    for section in "context", "cluster", "user":
        clients.use(whole | {f"{section}s": whole[f"{section}s"] * 2})
        clients.both_refuse(f"more than one {section} named 'a'")
    clients.use(whole | {"users": []})
    clients.both_refuse("no user named 'a'")


@pytest.mark.parametrize(
    ("host", "variables", "is_proxied"),
    [
        ("0.0.0.0", {"HTTPS_PROXY": "http://{}"}, True),
        ("0.0.0.0", {"https_proxy": "{}", "no_proxy": "example.com,10.0.0.0/8"}, True),
        ("0.0.0.0", {"HTTPS_PROXY": "http://{}", "https_proxy": "http://127.0.0.1:1"}, True),
        ("0.0.0.0", {"HTTPS_PROXY": "http://{}", "NO_PROXY": "example.com, 0.0.0.0/8"}, False),
        ("0.0.0.0", {"HTTP_PROXY": "http://{}", "ALL_PROXY": "http://{}"}, False),
        ("0.0.0.0", {"HTTPS_PROXY": "http://{}", "NO_PROXY": "example.com,*"}, False),
        ("localhost", {"HTTPS_PROXY": "http://{}"}, False),
        ("127.0.0.1", {"HTTPS_PROXY": "http://{}"}, False),
    ],
)
def test_the_proxy_variables_choose_the_same_way(clients, host, variables, is_proxied):
    # 0.0.0.0 reaches this machine, and yet does not count as loopback, which is never proxied.
    server = {"server": f"https://{host}:{clients.plane.port}", "tls-server-name": "127.0.0.1"}
    clients.use(clients.config(cluster=server))
    with Proxy(clients.plane.port) as proxy:
        for name, value in variables.items():
            clients.setenv(name, value.format(proxy.address))
        clients.both_are("admin")
        assert proxy.tunnels == (2 if is_proxied else 0)


@pytest.mark.parametrize("scheme", ["http", "socks5"])
def test_a_clusters_own_proxy_is_used_whatever_the_variables_say(clients, scheme):
    clients.setenv("NO_PROXY", "*")
    with Proxy(clients.plane.port) as proxy:
        clients.use(clients.config(cluster={"proxy-url": f"{scheme}://{proxy.address}"}))
        clients.both_are("admin")
        assert proxy.tunnels == 2
    clients.both_refuse("no answer from the API server")


@pytest.fixture
def issuer(plane):
    """An OpenID issuer that takes each refresh token once. Its ID token is a service account's."""
    token, unused = account(plane, "oidc"), ["0"]

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer(200, {"token_endpoint": f"{url}/token"})

        def do_POST(self):
            form = parse_qs(self.rfile.read(int(self.headers["Content-Length"])).decode())
            if form["refresh_token"] != unused:
                return self.answer(400, {})
            unused[0] += "0"
            return self.answer(200, {"access_token": "a", "id_token": token, "refresh_token": unused[0]})

        def answer(self, code, body):
            self.send_response(code)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(plane.folder / "serving.crt", plane.folder / "serving.key")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        url = f"https://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield url
        server.shutdown()


def test_an_oidc_token_is_renewed_from_a_trusted_issuer_and_kubectl_can_go_on(clients, issuer):
    provider = {"idp-issuer-url": issuer, "client-id": "shop", "refresh-token": "0"}
    config = clients.config({"auth-provider": {"name": "oidc", "config": provider}})
    clients.use(config)
    clients.both_refuse("certificate verify failed")
    provider["idp-certificate-authority"] = clients.cluster["certificate-authority"]
    clients.use(config)
    assert clients.tidegates_user()["username"] == "system:serviceaccount:default:oidc"
    saved = yaml.safe_load(Path(os.environ["KUBECONFIG"]).read_text())
    del saved["users"][0]["user"]["auth-provider"]["config"]["id-token"]
    clients.use(saved)
    clients.both_are("system:serviceaccount:default:oidc")
