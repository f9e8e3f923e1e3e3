"""Git repositories for a deploy tool to pull from, served over HTTP on loopback."""

import contextlib
import gzip
import json
import os
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "GIT_CONFIG_NOSYSTEM": "1",
    **{f"GIT_{role}_NAME": "test" for role in ("AUTHOR", "COMMITTER")},
    **{f"GIT_{role}_EMAIL": "test@tidegate.test" for role in ("AUTHOR", "COMMITTER")},
}


class Repository:
    branch = "main"

    def __init__(self, folder, url):
        self.folder, self.url = folder, url
        folder.mkdir(parents=True)
        self._git("init", f"--initial-branch={self.branch}")

    def commit(self, files):
        """Makes these the only files, and returns the commit. Each is a path and its text or its object."""
        self._git("rm", "-r", "--ignore-unmatch", ".")
        for name, content in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(content if isinstance(content, str) else json.dumps(content, indent=1))
        self._git("add", "--all")
        self._git("commit", "--allow-empty", "--message=Change the app")
        return self.head

    def revert(self):
        self._git("revert", "--no-edit", "HEAD")
        return self.head

    @property
    def head(self):
        return self._git("rev-parse", "HEAD").strip()

    def _git(self, *args):
        done = subprocess.run(
            ["git", *args], cwd=self.folder, env=_ENVIRONMENT, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout


class _Handler(BaseHTTPRequestHandler):
    """Git's own CGI program answers, since the tools' clients speak only its smart protocol."""

    def do_GET(self):
        path, _, query = self.path.partition("?")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = {
            "GIT_PROJECT_ROOT": str(self.server.root),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
        }
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        done = subprocess.run(
            ["git", "http-backend"], input=body, env=_ENVIRONMENT | request, capture_output=True
        )
        head, _, content = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        self.send_response(int(headers.pop("Status", "200").split()[0]))
        for name, value in (headers | {"Content-Length": str(len(content))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_POST = do_GET

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def git_server(folder):
    """Yields a function that makes a new, empty repository of a given name."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.root = folder
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield lambda name: Repository(folder / name, f"http://127.0.0.1:{server.server_port}/{name}")
        finally:
            server.shutdown()
