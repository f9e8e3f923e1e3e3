"""A metric source's credentials. They are read for each request, so that they can be rotated."""

import contextlib
import functools
import ssl
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from controller.rollouts.analysis.errors import SourceUnavailable

_TLS_FILES = ("ca.crt", "tls.crt", "tls.key")


@dataclass(frozen=True)
class Credentials:
    """The folder is named after the source."""

    folder: Path

    def first_of(self, files: Iterable[str]) -> str:
        with self._reading():
            return next(filter(None, map(self._text, files)), "")

    def for_request(self) -> tuple[dict[str, str], ssl.SSLContext | bool]:
        with self._reading():
            lines = [line.split(":", 1) for line in self._text("headers").splitlines() if line.strip()]
            headers = {key.strip(): value.strip() for key, value in lines}
            if token := self._text("token"):
                headers["Authorization"] = f"Bearer {token}"
            files = tuple(map(self._text, _TLS_FILES))
            return headers, _tls(self.folder, files) if any(files) else True

    def _text(self, file: str) -> str:
        path = self.folder / file
        return path.read_text("utf-8-sig").strip() if path.exists() else ""

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            cure = "headers takes `Name: value` lines, and certificates are PEM"
            what = f"the credentials of source {self.folder.name} cannot be read"
            raise SourceUnavailable(f"{what} ({type(error).__name__}); {cure}") from None


@functools.lru_cache(maxsize=32)
def _tls(folder: Path, files: tuple[str, ...]) -> ssl.SSLContext:
    """One context for one content, because connections are reused only under the same one."""
    authority, certificate, _ = files
    context = ssl.create_default_context(cadata=authority or None)
    if certificate:
        context.load_cert_chain(folder / "tls.crt", folder / "tls.key", password="")
    return context
