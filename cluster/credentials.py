"""Where the API server is and how to prove who we are. The `kubernetes` package does the reading."""

import asyncio
import os
import ssl
import time
from dataclasses import dataclass, field
from pathlib import Path

from cluster.errors import BadCredentials

# Projected tokens are replaced minutes before they expire; a 401 forces an earlier reading.
_REREAD_SECONDS = 60
_ACCOUNT_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


@dataclass(frozen=True)
class Access:
    host: str
    tls: ssl.SSLContext
    server_name: str | None
    proxy: str | None
    namespace: str
    authorization: str | None = field(repr=False)


class Credentials:
    def __init__(self, kubeconfig: str = "", context: str = "") -> None:
        self._kubeconfig = kubeconfig or os.environ.get("KUBECONFIG", "")
        self._context = context
        self._access: Access | None = None
        self._tls: tuple[object, ssl.SSLContext] | None = None
        self._stale_at = 0.0
        self._lock = asyncio.Lock()

    def expire(self) -> None:
        self._stale_at = 0.0

    async def current(self) -> Access:
        if self._access is None or time.monotonic() >= self._stale_at:
            async with self._lock:
                if self._access is None or time.monotonic() >= self._stale_at:
                    self._access = await self._read_or_keep()
                    self._stale_at = time.monotonic() + _REREAD_SECONDS
        return self._access

    async def _read_or_keep(self) -> Access:
        try:
            access = await self._read()
        except Exception as error:  # the loaders raise whatever a broken file makes them trip over
            if self._access is not None:
                return self._access
            # A YAML error quotes the line, which may hold a token.
            cause = "it is not valid YAML" if type(error).__module__.startswith("yaml") else error
            raise BadCredentials(
                f"cannot use the kubeconfig {self._kubeconfig or '~/.kube/config'}: {cause}. "
                "Set KUBECONFIG or pass --kubeconfig and --context."
            ) from error
        # `kubectl config use-context` must not move a running process to another cluster.
        return access if self._access is None or access.host == self._access.host else self._access

    async def _read(self) -> Access:
        from kubernetes.aio import client, config  # slow to import, and offline commands never need it

        found = client.Configuration()
        paths = self._kubeconfig or str(Path("~/.kube/config").expanduser())
        if any(Path(path).expanduser().is_file() for path in paths.split(os.pathsep)):
            loader = await config.load_kube_config(paths, self._context or None, found, persist_config=False)  # type: ignore[no-untyped-call]
            self._context = loader.current_context["name"]
            namespace = loader.current_context["context"].get("namespace") or "default"
        elif not self._kubeconfig and "KUBERNETES_SERVICE_HOST" in os.environ:
            config.load_incluster_config(found, try_refresh_token=False)  # type: ignore[no-untyped-call]
            namespace = _ACCOUNT_NAMESPACE.read_text().strip()
        else:
            raise FileNotFoundError("there is no such file")
        tls = self._tls_context(found.ssl_ca_cert, found.cert_file, found.key_file, found.verify_ssl)
        token = found.api_key.get("BearerToken", "").strip() or None
        return Access(found.host, tls, found.tls_server_name, found.proxy, namespace, token)

    def _tls_context(self, ca: str | None, cert: str | None, key: str | None, verify: bool) -> ssl.SSLContext:
        # Connections are pooled by context, so an unchanged one is kept.
        contents = [Path(path).read_bytes() for path in (ca, cert) if path], verify
        if self._tls is None or self._tls[0] != contents:
            context = ssl.create_default_context(cafile=ca)
            # Python 3.13 turns this on, and the CAs of many clusters lack the extensions it demands.
            context.verify_flags &= ~ssl.VERIFY_X509_STRICT
            if cert:
                context.load_cert_chain(cert, key)
            if not verify:
                context.check_hostname = False
                context.verify_mode = ssl.CERT_NONE
            self._tls = contents, context
        return self._tls[1]
