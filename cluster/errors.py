"""What can go wrong in talking to the API server."""

from typing import Any


class ClusterError(Exception):
    pass


class BadCredentials(ClusterError):
    """No usable kubeconfig or service account."""


class Unreachable(ClusterError):
    """No answer came. A write may or may not have happened."""


class NotLeading(ClusterError):
    """A write was withheld because this process does not hold the Lease."""


class ApiError(ClusterError):
    def __init__(self, code: int, status: dict[str, Any]) -> None:
        super().__init__(status.get("message") or f"the API server answered {code}")
        self.code = code
        self.reason: str = status.get("reason") or ""
        self.causes: list[dict[str, str]] = (status.get("details") or {}).get("causes") or []

    @property
    def namespace_terminating(self) -> bool:
        return any(cause.get("reason") == "NamespaceTerminating" for cause in self.causes)


class Forbidden(ApiError):
    pass


class NotFound(ApiError):
    pass


class Conflict(ApiError):
    """The object changed since it was read, or (reason `AlreadyExists`) the name is taken."""


class Gone(ApiError):
    """The resource version has been compacted away."""


class Invalid(ApiError):
    pass


def error_for(code: int, status: dict[str, Any]) -> ApiError:
    return {403: Forbidden, 404: NotFound, 409: Conflict, 410: Gone, 422: Invalid}.get(code, ApiError)(
        code, status
    )
