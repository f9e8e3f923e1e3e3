"""Where the API server is and how to prove who we are: the same cluster and identity as kubectl's.

The `kubernetes` package would cost each command 0.3 s and each server 21 MB, to read four fields.
"""

import asyncio
import base64
import contextlib
import functools
import ipaddress
import math
import os
import ssl
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, urlsplit

import structlog
from yarl import URL

from cluster.errors import BadCredentials
from cluster.exec_plugin import run_plugin
from cluster.kubeconfig import Selection, existing, select
from cluster.oidc import id_token
from rules.kube.objects import Json, dig

# Projected tokens are replaced minutes before they expire; a 401 forces an earlier reading.
_REREAD_SECONDS = 60
_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
# With any of these, kubectl does not run the user's plugin.
_STATIC_CREDENTIALS = {"token", "tokenFile", "username", "client-certificate", "client-certificate-data"}
log = structlog.get_logger()


@dataclass(frozen=True)
class Access:
    """`headers` say who we are. After `lifetime` seconds it is all read again."""

    host: str
    tls: ssl.SSLContext
    server_name: str | None
    proxy: str | None = field(repr=False)
    namespace: str
    headers: list[tuple[str, str]] = field(repr=False)
    lifetime: float = _REREAD_SECONDS


class Credentials:
    def __init__(self, kubeconfig: str = "", context: str = "") -> None:
        self._is_explicit = bool(kubeconfig)
        self._paths = kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
        self._context = context
        self._access: Access | None = None
        self._stale_at = 0.0
        self._lock = asyncio.Lock()

    def expire(self) -> None:
        self._stale_at = 0.0

    async def current(self) -> Access:
        if self._access is None or time.monotonic() >= self._stale_at:
            async with self._lock:
                if self._access is None or time.monotonic() >= self._stale_at:
                    self._access, lifetime = await self._read_or_keep()
                    self._stale_at = time.monotonic() + lifetime
        return self._access

    async def _read_or_keep(self) -> tuple[Access, float]:
        try:
            access = await self._read()
        except Exception as error:  # a broken file can make the readers trip over anything
            cause = f"the field {error} is missing" if isinstance(error, KeyError) else error
            if self._access is None:
                raise BadCredentials(
                    f"cannot use the kubeconfig {self._paths}: {cause}. "
                    "Set KUBECONFIG or pass --kubeconfig and --context."
                ) from error
            log.warning("credentials not renewed", kubeconfig=self._paths, error=str(cause))
            return self._access, _REREAD_SECONDS
        # An edit of the kubeconfig must not move a running process to another cluster.
        if self._access and access.host != self._access.host:
            return self._access, _REREAD_SECONDS
        return access, access.lifetime

    async def _read(self) -> Access:
        has_file = bool(existing(self._paths))
        if has_file and (selection := select(self._paths, self._context)):
            self._context = selection.context.name
            return await _from_kubeconfig(selection)
        if "KUBERNETES_SERVICE_HOST" in os.environ and not (self._is_explicit or self._context):
            return _from_service_account()
        raise ValueError("it sets no current-context" if has_file else "there is no such file")


def _from_service_account() -> Access:
    host, port = os.environ["KUBERNETES_SERVICE_HOST"], int(os.environ["KUBERNETES_SERVICE_PORT"])
    if not (token := (_ACCOUNT / "token").read_text().strip()):
        raise ValueError(f"{_ACCOUNT / 'token'} is empty")
    url = URL.build(scheme="https", host=host, port=port)
    tls = _tls_of({"certificate-authority": str(_ACCOUNT / "ca.crt")}, {})
    namespace = os.environ.get("POD_NAMESPACE") or (_ACCOUNT / "namespace").read_text().strip()
    # In a pod, HTTPS_PROXY is meant for the clouds' APIs. The API server is reached directly.
    return Access(str(url), tls, None, None, namespace, [("Authorization", f"Bearer {token}")])


async def _from_kubeconfig(selection: Selection) -> Access:
    cluster, (user, lifetime) = selection.cluster.fields, await _user_of(selection)
    host = cluster["server"].rstrip("/")
    host = host if "://" in host else f"http://{host}"
    return Access(
        host,
        _tls_of(cluster if host.startswith("https://") else {}, user),
        cluster.get("tls-server-name"),
        cluster.get("proxy-url") or _proxy_from_environment(host),
        selection.context.fields.get("namespace", "default"),
        _authorization(user) + _impersonation(user),
        lifetime,
    )


async def _user_of(selection: Selection) -> tuple[Json, float]:
    """The user's fields, with the token or certificate fetched, and for how many seconds they hold."""
    user = dict(selection.user.fields)
    plugin, provider = user.pop("exec", None), dig(user, "auth-provider", "name")
    if plugin and not user.keys() & _STATIC_CREDENTIALS:
        given = await run_plugin(selection.user, selection.cluster)
        expires = given.expiration_timestamp.timestamp() if given.expiration_timestamp else math.inf
        return user | given.as_user_fields(), max(expires - time.time(), 1)
    if provider == "oidc":
        user |= {"auth-provider": {}, "token": await id_token(selection.user)}
    elif provider:
        raise ValueError(f"the auth provider {provider!r} is retired; use a credential plugin")
    elif "token" in user and Path(user.get("tokenFile", "")).is_file():
        del user["token"]
    return user, _REREAD_SECONDS


def _authorization(user: Json) -> list[tuple[str, str]]:
    token = user.get("token") or ("tokenFile" in user and Path(user["tokenFile"]).read_text())
    if token:
        return [("Authorization", f"Bearer {token.strip()}")]
    if "username" in user and "password" in user:
        pair = base64.b64encode(f"{user['username']}:{user['password']}".encode())
        return [("Authorization", f"Basic {pair.decode()}")]
    return []


def _impersonation(user: Json) -> list[tuple[str, str]]:
    values = {
        "User": [user.get("as")],
        "Uid": [user.get("as-uid")],
        "Group": user.get("as-groups", ()),
        **{f"Extra-{quote(key, safe='')}": each for key, each in user.get("as-user-extra", {}).items()},
    }
    return [(f"Impersonate-{name}", value) for name, each in values.items() for value in each if value]


def _proxy_from_environment(server: str) -> str | None:
    """As Go chooses it: the upper-case variable wins, and loopback is never proxied."""

    def variable(name: str) -> str:
        return os.environ.get(name.upper()) or os.environ.get(name, "")

    parts = urlsplit(server)
    proxy, host = variable(f"{parts.scheme}_proxy"), parts.hostname or ""
    direct = ["localhost", "127.0.0.0/8", "::1", *variable("no_proxy").replace("*.", ".").split(",")]
    if not proxy or any(_covers(entry.strip(), host, parts.netloc) for entry in direct):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _covers(entry: str, host: str, host_and_port: str) -> bool:
    with contextlib.suppress(ValueError):
        return ipaddress.ip_address(host) in ipaddress.ip_network(entry, strict=False)
    return bool(urllib.request.proxy_bypass_environment(host_and_port, {"no": entry}))  # type: ignore[attr-defined]


class _Pem(NamedTuple):
    content: bytes
    # Empty if the kubeconfig or a plugin gave the content itself.
    path: str = ""

    @contextlib.contextmanager
    def as_file(self) -> Iterator[str]:
        """OpenSSL takes a client's certificate and key from files alone."""
        if self.path:
            yield self.path
            return
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "pem")).write_bytes(self.content)
            yield str(path)


def _pem(fields: Json, name: str) -> _Pem | None:
    if data := fields.get(f"{name}-data"):
        found = _Pem(base64.b64decode(data))
    elif path := fields.get(name):
        found = _Pem(Path(path).read_bytes(), path)
    else:
        return None
    if b"-----BEGIN" not in found.content:
        raise ValueError(f"{found.path or f'{name}-data'} holds no PEM block")
    return found


def _tls_of(cluster: Json, user: Json) -> ssl.SSLContext:
    return _tls_context(
        _pem(cluster, "certificate-authority"),
        _pem(user, "client-certificate"),
        _pem(user, "client-key"),
        not cluster.get("insecure-skip-tls-verify"),
    )


# Connections are pooled by context, so one is kept while its files' contents are unchanged.
@functools.lru_cache(maxsize=4)
def _tls_context(ca: _Pem | None, cert: _Pem | None, key: _Pem | None, verify: bool) -> ssl.SSLContext:
    # A bundle's comments need not be ASCII.
    context = ssl.create_default_context(cadata=ca.content.decode("ascii", "ignore") if ca else None)
    # Python 3.13 turns this on, and the CAs of many clusters lack the extensions it demands.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if cert:
        with cert.as_file() as cert_file, (key or cert).as_file() as key_file:
            context.load_cert_chain(cert_file, key_file)
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    return context
