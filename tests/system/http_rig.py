"""A client for the coordinator's HTTP port."""

import contextlib
import http.client
import http.server
import re
import socket
import subprocess
import threading

from rig import free_port

HANG_S = 90


class Site:
    """`address` is for the inventory's `http`."""

    def __init__(self):
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.port), HANG_S)

    def request(self, path, method="GET", **more):
        """Gives the status, the headers and the text."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, HANG_S)
        try:
            connection.request(method, path, **more)
            reply = connection.getresponse()
            return reply.status, reply.headers, reply.read().decode()
        finally:
            connection.close()

    def metrics(self):
        """Each series, as it is written, with its value. promtool must have no complaint."""
        status, _, text = self.request("/metrics")
        check = ["promtool", "check", "metrics"]
        verdict = subprocess.run(check, input=text, capture_output=True, text=True)
        assert (status, verdict.returncode) == (200, 0), verdict.stderr
        samples = re.findall(r"^([^#].*) (\S+)$", text, re.MULTILINE)
        assert len(samples) == len(dict(samples))
        return {series: float(value) for series, value in samples}


@contextlib.contextmanager
def proxy(site, prefix):
    """Serves the site under a prefix that ends with a slash, and gives its URL."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, text = 404, {}, ""
            if self.path.startswith(prefix):
                status, headers, text = site.request(self.path[len(prefix) - 1 :])
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(text.encode())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}{prefix}"
        finally:
            server.shutdown()
