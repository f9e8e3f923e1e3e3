"""Signs requests with AWS's SDK, which is loaded, and asked for credentials, in a thread."""

import asyncio
import os
import time
from typing import Any

from rules.analysis.hosted import Signing

_TIMEOUT_SECONDS = 4
_RENEWAL_SECONDS = 60


class CannotSign(Exception):
    """The SDK's own messages stay out of it: they quote its endpoints' replies."""


class Signer:
    def __init__(self, signing: Signing) -> None:
        self._signing = signing
        self._credentials: Any = None
        self._doubted = -float(_RENEWAL_SECONDS)
        self._look_up: asyncio.Task[Any] | None = None

    async def signed(self, url: str, headers: dict[str, str], body: bytes) -> dict[str, str]:
        """The headers for a POST."""
        # All requests share one look-up, so an endpoint that hangs takes up one thread.
        if self._look_up is None or self._look_up.done():
            self._look_up = asyncio.create_task(asyncio.to_thread(self._keys_or_fault))
        if isinstance(keys := await asyncio.shield(self._look_up), str):
            raise CannotSign(keys)
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        request = AWSRequest("POST", url, headers, body)
        SigV4Auth(keys, self._signing.service, self._signing.region).add_auth(request)
        return dict(request.headers)

    def doubt(self) -> None:
        """The SDK renews only keys whose end it knows. Those from a file may have been replaced."""
        if time.monotonic() - self._doubted >= _RENEWAL_SECONDS:
            self._credentials, self._doubted = None, time.monotonic()

    def _keys_or_fault(self) -> Any:
        try:
            if (credentials := self._credentials or self._found()) is None:
                return "no AWS credentials were found; give the controller's account a role"
            self._credentials = credentials
            return credentials.get_frozen_credentials()
        except ImportError:
            return "the AWS SDK is missing; install tidegate[aws]"
        except Exception as error:  # the SDK lets its providers' OSError, KeyError and the like through
            reply = getattr(error, "response", None)
            code = reply.get("Error", {}).get("Code") if isinstance(reply, dict) else ""
            return f"AWS gave no credentials ({code or type(error).__name__}); see the controller's role"

    def _found(self) -> Any:
        import botocore.session
        from botocore.config import Config
        from botocore.credentials import AssumeRoleCredentialFetcher, DeferredRefreshableCredentials

        session = botocore.session.Session()
        # This chooses the endpoint of STS. Pods are given AWS_REGION, which the SDK does not read.
        region = os.environ.get("AWS_REGION") or session.get_config_variable("region")
        session.set_config_variable("region", region or self._signing.region)
        limits = {"connect_timeout": _TIMEOUT_SECONDS, "read_timeout": _TIMEOUT_SECONDS}
        session.set_default_client_config(Config(**limits, retries={"total_max_attempts": 2}))
        if (own := session.get_credentials()) is None or not self._signing.role:
            return own
        fetcher = AssumeRoleCredentialFetcher(
            session.create_client, own, self._signing.role, {"RoleSessionName": "tidegate"}
        )
        return DeferredRefreshableCredentials(fetcher.fetch_credentials, "assume-role")
