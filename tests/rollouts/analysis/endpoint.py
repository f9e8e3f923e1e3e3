"""A loopback server for what a real Prometheus cannot be made to do on cue."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs


def vector(*values, **more):
    result = [{"metric": {}, "value": [0, str(value)]} for value in values]
    return 200, json.dumps({"status": "success", "data": {"resultType": "vector", "result": result}} | more)


class LoopbackServer(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.url, self.requests = f"http://127.0.0.1:{self.server_port}", []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Endpoint(LoopbackServer):
    """`answer(path, query)` gives the status and the body."""

    def __init__(self, answer):
        super().__init__(_Handler)
        self.answer = answer

    def handle_error(self, *_):
        """A client that gives up is what some tests are about."""


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        form = parse_qs(self.rfile.read(int(self.headers["Content-Length"] or 0)).decode())
        self.server.requests.append((self.path, self.headers, form))
        status, body = self.server.answer(self.path, form.get("query", [""])[0])
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(body.encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass
