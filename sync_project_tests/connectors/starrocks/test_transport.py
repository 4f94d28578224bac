"""Where the password goes. Every server here is one that the test starts."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from sync_project.connectors.starrocks.client import Address
from sync_project.connectors.starrocks.options import StarRocksOptions
from sync_project.connectors.starrocks.sink.transport import Reply, Transport
from sync_project.model.errors import SyncError


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append((self.path, "Authorization" in self.headers))
        location = {"/loop": "/loop", "/moved": "/elsewhere"}.get(self.path)
        self.send_response(307 if location else 200)
        self.send_header("Location", f"http://127.0.0.1:{self.server.server_port}{location}")
        self.end_headers()
        self.wfile.write(b"Error: too long. Row: hunter22\n")

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, address = [], f"127.0.0.1:{server.server_port}"
        options = StarRocksOptions(
            endpoint=address, load_url=address, username="u", password="hunter22", dbname="d"
        )
        server.transport = Transport(Address("sr", options, ["hunter22"]))
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(("path", "requests"), [("/moved", 1), ("/loop", 3)])
def test_only_redirects_like_those_of_starrocks_are_followed(server, path, requests):
    with pytest.raises(SyncError, match="not followed"):
        server.transport.request("GET", path, {}, 5)

    assert server.seen == [(path, True)] * requests


def test_an_error_log_is_read_with_no_password_and_only_on_the_host_that_replied(server):
    fields = {"errorurl": f"http://127.0.0.1:{server.server_port}/log?file=1"}

    assert server.transport.first_rejection(Reply(fields, "a name that is only compared")) == ""
    assert server.transport.first_rejection(Reply(fields, "127.0.0.1")) == "too long. Row: ***"
    assert server.seen == [("/log?file=1", False)]
