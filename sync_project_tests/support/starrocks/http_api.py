"""The HTTP side. Frontends judge a request by its headers and redirect it; the backend reads the body."""

import base64
import contextlib
import json
import re
import socket
from http import HTTPStatus
from urllib.parse import parse_qs, quote, unquote, urlsplit

from .errors import StarRocksError, TableDropped
from .session import Session

HEADER_LIMIT = 32768  # http_max_header_size
_STREAM_LOAD = re.compile(r"PUT /api/([^/]+)/([^/]+)/_stream_load")
_TRANSACTION = re.compile(r"(?:POST|PUT(?= /api/transaction/load)) /api/transaction/(\w+)")
_STATE = re.compile(r"GET /api/([^/]+)/get_load_state")
_METHODS = {"begin": "POST", "load": "PUT", "prepare": "POST", "commit": "POST", "rollback": "POST"}


class Request:
    def __init__(self, connection, reader, loader):
        self._socket, self._reader, self._loader = connection, reader, loader
        self.port = connection.getsockname()[1]
        words = self._line().split(" ")
        self.headers, size = {}, 0
        while line := self._line():
            name, _, value = line.partition(":")
            self.headers[name.lower()] = value.strip(" \t")
            size += len(line.encode())
        if len(words) != 3 or size > HEADER_LIMIT:
            self.reply("Bad Request", 400)
            raise TableDropped
        self.method, self.target, _ = words
        url = urlsplit(self.target)
        self.route = f"{self.method} {url.path}"
        self.query = {name: values[0] for name, values in parse_qs(url.query).items()}
        self.expects_continue = self.headers.get("expect", "").lower() == "100-continue"
        self.unread = "transfer-encoding" in self.headers or self.headers.get("content-length", "0") != "0"

    def _line(self):
        line = self._reader.readline()
        if not line.endswith(b"\n"):
            raise TableDropped
        return line.rstrip(b"\r\n").decode(errors="replace")

    def _read(self, size):
        if len(data := self._reader.read(size)) < size:
            raise TableDropped
        return data

    def body(self):
        if self.expects_continue:
            self._socket.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
        self.unread = False
        if self.headers.get("transfer-encoding", "").lower() != "chunked":
            return self._read(int(self.headers.get("content-length", 0)))
        chunks = []
        while size := int(self._line().partition(";")[0], 16):
            chunks.append(self._read(size + 2)[:-2])
        self._line()
        return b"".join(chunks)

    def session(self):
        scheme, _, encoded = self.headers.get("authorization", "").partition(" ")
        try:
            name, password = base64.b64decode(encoded if scheme == "Basic" else "").decode().split(":", 1)
        except ValueError:
            raise StarRocksError("no valid Basic authorization", 1045) from None
        user = self._loader.cluster.accounts.users.get(name)
        if not user or user.password != password:
            raise StarRocksError(f"Access denied for {name}@127.0.0.1", 1045)
        return Session(self._loader.cluster, self._loader.faults, user)

    def reply(self, content, status=200, *headers):
        body = (content if isinstance(content, str) else json.dumps(content, indent=4)).encode()
        lines = [f"HTTP/1.1 {status} {HTTPStatus(status).phrase}", f"Content-Length: {len(body)}", *headers]
        self._socket.sendall("\r\n".join([*lines, "", ""]).encode() + body)

    def hang_up(self):
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)


def serve_frontend(connection, loader, backend_port):
    with connection.makefile("rb") as reader:
        request = Request(connection, reader, loader)
        try:
            answer = _frontend_answer(request, loader, backend_port)
        except StarRocksError as error:
            if error.code in (1045, 5203):
                request.reply(_failed(error), 401, 'WWW-Authenticate: Basic realm=""', "Connection: close")
                return
            answer = _failed(error)
            if _TRANSACTION.fullmatch(request.route):
                answer = {
                    "Status": "FAILED",
                    "Message": f"class com.starrocks.common.StarRocksException: {error}",
                }
        if isinstance(answer, int):
            request.reply("", 307, f"Location: {_location(request, answer)}", "Connection: close")
        else:
            request.reply(answer or "Not Found", 200 if answer else 404, "Connection: close")


def _location(request, port):
    """The path is decoded, only ASCII is encoded again, and Netty writes ? for the rest."""
    url = urlsplit(request.target)
    path = "".join(quote(each, safe="/!$&+=@") if each.isascii() else "?" for each in unquote(url.path))
    return f"http://127.0.0.1:{port}{path}{'?' * bool(url.query)}{url.query}"


def _failed(error):
    return {"status": "FAILED", "code": "1", "msg": str(error), "message": str(error)}


def _frontend_answer(request, loader, backend_port):
    """A reply, or the port to redirect to."""
    leader = next((each.port for each in loader.faults.frontends if each.running), request.port)
    if request.route == "GET /api/health":
        backends = loader.cluster.backends
        return {"online_backend_num": backends, "total_backend_num": backends, "status": "OK"}
    if match := _STREAM_LOAD.fullmatch(request.route):
        rights = request.session().rights
        _demand_continue(request)
        with loader.cluster as cluster:
            database = cluster.databases.get(unquote(match[1]))
            name = unquote(match[2])
            if "INSERT" not in rights.held("TABLE", database, database and database.tables.get(name)):
                raise rights.denied("INSERT", f"TABLE {name}")
        return backend_port
    if match := _TRANSACTION.fullmatch(request.route):
        request.session()
        if _METHODS.get(match[1]) != request.method:
            raise StarRocksError(f"Unknown transaction operation: {request.method} {match[1]}")
        if match[1] == "load":
            _demand_continue(request)
        return leader if leader != request.port else loader.on_leader(request, match[1]) or backend_port
    if match := _STATE.fullmatch(request.route):
        request.session()
        if "label" not in request.query:
            raise StarRocksError("No label selected")
        return leader if leader != request.port else loader.state(unquote(match[1]), request.query["label"])
    return None


def _demand_continue(request):
    if not request.expects_continue:
        raise StarRocksError("There is no 100-continue header")


def serve_backend(connection, loader):
    with connection.makefile("rb") as reader:
        while True:
            request = Request(connection, reader, loader)
            answer = _backend_answer(request, loader)
            closing = request.unread or request.headers.get("connection", "").lower() == "close"
            request.reply(answer or "Not Found", 200 if answer else 404, *["Connection: close"] * closing)
            if closing:
                return


def _backend_answer(request, loader):
    if match := _STREAM_LOAD.fullmatch(request.route):
        return loader.stream_load(request, match[1], match[2])  # as before 3.5.1, it decodes nothing
    if (match := _TRANSACTION.fullmatch(request.route)) and _METHODS.get(match[1]) == request.method:
        return loader.on_backend(request, match[1])
    if request.route == "GET /api/_load_error_log":
        return loader.error_logs.get(request.query.get("file"))
    return None
