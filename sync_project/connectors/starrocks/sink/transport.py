"""Requests to the HTTP ports. No HTTP library waits for 100 Continue, which Stream Load depends on."""

import base64
import json
import socket
import ssl
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

from sync_project.connectors.common.masking import masked
from sync_project.connectors.common.ssh import forwarded_socket
from sync_project.connectors.starrocks.client import Address, DeniedError
from sync_project.model.errors import SyncError, UnavailableError

_MOST_REDIRECTS = 2  # from a follower to the leader, and from there to a backend
_MOST_REPLY_BYTES = 1 << 20
_REASON_WIDTH = 300


class NoReplyError(Exception):
    """The request may or may not have been carried out."""


@dataclass(frozen=True)
class Reply:
    """Frontends and backends spell their fields differently, so `fields` has them in lower case."""

    fields: Mapping[str, Any]
    host: str | None

    @property
    def status(self) -> str:
        return str(self.fields.get("status", ""))

    @property
    def message(self) -> str:
        return str(self.fields.get("message") or self.status).rstrip(".") + "."


class Transport:
    def __init__(self, address: Address) -> None:
        options = self._options = address.options
        login = base64.b64encode(
            f"{options.username}:{options.password.get_secret_value()}".encode()
        ).decode()
        self._catalog, self._secrets = address.catalog, [*address.secrets, login]
        self._authorization = f"Basic {login}"
        self._frontends = [urlsplit(url) for url in options.load_urls]
        self._connections: set[HTTPConnection] = set()

    def request(
        self,
        method: str,
        path: str,
        headers: Mapping[str, str],
        timeout: float,
        body: memoryview | None = None,
        before_body: Callable[[], None] = lambda: None,
    ) -> Reply:
        """The body is sent only once a server has asked for it, and `before_body` has returned."""
        headers = {**headers, "Authorization": self._authorization, "Content-Length": str(len(body or b""))}
        if body is not None:
            headers["Expect"] = "100-continue"
        options = self._options
        timeout = options.socket_milliseconds / 1000 if options.socket_milliseconds else timeout

        def exchange(connection: HTTPConnection) -> tuple[int, str, bytes]:
            connection.putrequest(method, path)
            for name, value in headers.items():
                connection.putheader(name, value.encode())
            connection.endheaders()
            with HTTPResponse(connection.sock, method=method) as response:
                connection.sock.settimeout(options.continue_milliseconds / 1000)
                wanted = body is not None and response.fp.peek(12)[9:12] == b"100"
                connection.sock.settimeout(timeout)
                if wanted and body is not None:
                    before_body()
                    with suppress(ConnectionError):  # A server may reply early and close.
                        connection.sock.sendall(body)
                response.begin()  # skips the 100
                text = b"" if response.status == 307 else response.read(_MOST_REPLY_BYTES)
                return response.status, response.getheader("Location", ""), text

        return self._follow_redirects(path, exchange)

    def first_rejection(self, reply: Reply) -> str:
        """Reads the load's error log, which needs no login. Only the host that replied is asked."""
        with suppress(OSError, HTTPException, ValueError):
            url = urlsplit(str(reply.fields.get("errorurl", "")))
            if url.scheme in ("http", "https") and url.hostname == reply.host:
                with closing(self._connect(url)) as connection:
                    connection.request("GET", f"{url.path}?{url.query}")
                    response = connection.getresponse()
                    if response.status == 200:
                        line = self._clean(response.readline(_MOST_REPLY_BYTES).decode(errors="replace"))
                        return line[:_REASON_WIDTH].strip().removeprefix("Error: ")
        return ""

    def interrupt(self) -> None:
        for connection in list(self._connections):
            with suppress(OSError, TypeError):
                socket.socket.shutdown(connection.sock, socket.SHUT_RDWR)

    def _follow_redirects(
        self, path: str, exchange: Callable[[HTTPConnection], tuple[int, str, bytes]]
    ) -> Reply:
        try:
            url, connection = self._reach_frontend()
            for hops_left in range(_MOST_REDIRECTS, -1, -1):
                self._connections.add(connection)
                try:
                    code, location, text = exchange(connection)
                finally:
                    self._connections.discard(connection)
                    connection.close()
                if code != 307:
                    break
                url = self._redirected(url, location, path, hops_left)
                connection = self._connect(url)
        except (OSError, HTTPException) as error:
            raise NoReplyError(self._clean(f"{str(error).rstrip('.') or type(error).__name__}.")) from None
        return self._reply(url, code, text)

    def _reach_frontend(self) -> tuple[SplitResult, HTTPConnection]:
        *first, last = frontends = self._frontends
        for index, url in enumerate(first):
            with suppress(OSError):
                return url, self._connect(url)
            self._frontends = [*frontends[index + 1 :], *frontends[: index + 1]]
        return last, self._connect(last)

    def _connect(self, url: SplitResult) -> HTTPConnection:
        options, host = self._options, url.hostname or ""
        timeout = options.connect_milliseconds / 1000
        connection = HTTPConnection(host, url.port or 80, timeout)
        if url.scheme == "https":
            context = ssl.create_default_context(cafile=options.ssl_ca)
            if options.ssl_cert:
                context.load_cert_chain(options.ssl_cert, options.ssl_key)
            connection = HTTPSConnection(host, url.port or 443, timeout=timeout, context=context)
        try:
            if options.ssh_hostname:
                connection.sock = forwarded_socket(
                    self._catalog, options, self._secrets, host, connection.port
                )
                if url.scheme == "https":
                    connection.sock = context.wrap_socket(connection.sock, server_hostname=host)
            else:
                connection.connect()
        except (OSError, UnavailableError) as error:
            raise OSError(f"Cannot connect to {host}:{connection.port}: {error}") from None
        return connection

    def _redirected(self, origin: SplitResult, location: str, path: str, hops_left: int) -> SplitResult:
        with suppress(ValueError):
            url = urlsplit(location)
            if origin.scheme == "https" and url.scheme == "http":
                raise SyncError(
                    f"Catalog {self._catalog} sent a load on from HTTPS to HTTP, which would show the password.",
                    "Point 'load-url' at a proxy that follows redirects itself, or start it with http://.",
                )
            same_request = unquote(url.path) == unquote(urlsplit(path).path)
            is_valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
            if hops_left and same_request and is_valid:
                return url
        raise SyncError(
            f"Catalog {self._catalog} redirected a request in a way that StarRocks does not, so it was not followed.",
            "Check that 'load-url' names the HTTP port of a frontend.",
        )

    def _reply(self, url: SplitResult, code: int, text: bytes) -> Reply:
        if code in (401, 403):
            raise DeniedError(self._catalog, f"its HTTP port answered {code}.")
        with suppress(ValueError, AttributeError):
            fields = {
                name.lower(): value for name, value in json.loads(text.decode(errors="replace")).items()
            }
            fields["message"] = self._clean(str(fields.get("message") or fields.get("msg") or ""))
            return Reply(fields, url.hostname)
        raise NoReplyError(
            self._clean(f"{url.hostname}:{url.port} answered {code}, and not as StarRocks does.")
        )

    def _clean(self, text: str) -> str:
        return masked(text, self._secrets)
