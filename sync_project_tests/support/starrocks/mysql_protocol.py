"""As much of MySQL's wire protocol as a client needs to log in and run statements as text."""

import hashlib
import secrets
import struct
import weakref

from pymysql.constants import CLIENT, COMMAND, FIELD_TYPE

from .dialect import MYSQL_VERSION
from .errors import StarRocksError, TableDropped, not_modelled
from .queries import Result
from .session import Session
from .tables import next_id

_CAPABILITIES = CLIENT.PROTOCOL_41 | CLIENT.SECURE_CONNECTION | CLIENT.PLUGIN_AUTH | CLIENT.CONNECT_WITH_DB
_FULL_PACKET = 0xFFFFFF
_UTF8, _BINARY = 33, 63
_END_OF_ROWS = b"\xfe\0\0\0\0"
_FIELD_TYPES = {
    "BOOLEAN": FIELD_TYPE.TINY,
    "TINYINT": FIELD_TYPE.TINY,
    "SMALLINT": FIELD_TYPE.SHORT,
    "INTEGER": FIELD_TYPE.LONG,
    "BIGINT": FIELD_TYPE.LONGLONG,
    "HUGEINT": FIELD_TYPE.LONGLONG,
    "FLOAT": FIELD_TYPE.FLOAT,
    "DOUBLE": FIELD_TYPE.DOUBLE,
    "DECIMAL": FIELD_TYPE.NEWDECIMAL,
    "DATE": FIELD_TYPE.DATE,
    "TIMESTAMP": FIELD_TYPE.DATETIME,
    "BLOB": FIELD_TYPE.BLOB,
}
_connections = weakref.WeakValueDictionary()


class SqlConnection:
    def __init__(self, connection, cluster, faults, statements):
        self._socket, self._cluster, self._faults, self._statements = connection, cluster, faults, statements
        self._sequence, self._id, self._command = 0, next_id(), "Sleep"
        _connections[self._id] = self

    def serve(self):
        with self._socket.makefile("rb") as self._reader:
            try:
                session = self._log_in()
            except StarRocksError as error:
                self._send(_error(error))
                return
            self._send(*_packets(Result()))
            while (packet := self._receive())[0] != COMMAND.COM_QUIT:
                try:
                    self._send(*_packets(self._run(session, packet[0], packet[1:].decode(errors="replace"))))
                except StarRocksError as error:
                    self._send(_error(error))

    def _run(self, session, command, text):
        if command == COMMAND.COM_QUERY:
            self._statements.append(text)
            self._command = "Query"
            try:
                return self._processes() if text == "SHOW PROCESSLIST" else session.execute(text)
            finally:
                self._command = "Sleep"
        if command == COMMAND.COM_INIT_DB:
            session.use(text)
        elif command != COMMAND.COM_PING:
            raise not_modelled(f"command {command}")
        return Result()

    def _processes(self):
        ours = [each for each in list(_connections.values()) if each._cluster is self._cluster]
        rows = [[str(each._id), each._command, "OK"] for each in ours]
        return Result(["Id", "Command", "State"], ["BIGINT", "VARCHAR", "VARCHAR"], rows)

    def _log_in(self):
        salt = secrets.token_hex(10).encode()
        self._send(
            b"\n%s\0" % MYSQL_VERSION.encode()
            + struct.pack("<I8sxHBH", self._id, salt[:8], _CAPABILITIES & 0xFFFF, _UTF8, 0)
            + struct.pack("<HB10x13s", _CAPABILITIES >> 16, 21, salt[8:])
            + b"mysql_native_password\0"
        )
        packet = self._receive()
        name, _, rest = packet[32:].partition(b"\0")
        proof, rest = rest[1 : 1 + rest[0]], rest[1 + rest[0] :]
        user = self._cluster.accounts.users.get(name.decode())
        if not user or proof != _proof(user.password, salt):
            using = "YES" if proof else "NO"
            raise StarRocksError(f"Access denied for user '{name.decode()}' (using password: {using})", 1045)
        session = Session(self._cluster, self._faults, user)
        if packet[0] & CLIENT.CONNECT_WITH_DB and (database := rest.partition(b"\0")[0]):
            session.use(database.decode())
        return session

    def _receive(self):
        payload = b""
        while True:
            header = self._reader.read(4)
            size = int.from_bytes(header[:3], "little")
            if len(header) < 4 or len(part := self._reader.read(size)) < size:
                raise TableDropped
            payload, self._sequence = payload + part, header[3] + 1
            if size < _FULL_PACKET:
                return payload

    def _send(self, *payloads):
        data = bytearray()
        for payload in payloads:
            for start in range(0, len(payload) + 1, _FULL_PACKET):
                part = payload[start : start + _FULL_PACKET]
                data += len(part).to_bytes(3, "little") + bytes([self._sequence % 256]) + part
                self._sequence += 1
        self._socket.sendall(data)


def _proof(password, salt):
    if not password:
        return b""
    digest = hashlib.sha1(password.encode()).digest()
    mask = hashlib.sha1(salt + hashlib.sha1(digest).digest()).digest()
    return bytes(left ^ right for left, right in zip(digest, mask, strict=True))


def _error(error):
    return struct.pack("<BH", 0xFF, error.code) + b"#HY000" + str(error).encode()


def _number(value):
    return bytes([value]) if value < 251 else b"\xfe" + struct.pack("<Q", value)


def _field(value):
    if value is None:
        return b"\xfb"
    data = value if isinstance(value, bytes) else value.encode()
    return _number(len(data)) + data


def _packets(result):
    if not result.names:
        yield b"\0" + _number(result.affected) + b"\0" * 5 + (_field(result.info) if result.info else b"")
        return
    yield _number(len(result.names))
    for name, kind in zip(result.names, result.types, strict=True):
        code = _FIELD_TYPES.get(kind.partition("(")[0], FIELD_TYPE.VAR_STRING)
        details = struct.pack("<BHIBHB2x", 12, _BINARY if kind == "BLOB" else _UTF8, 255, code, 0, 0)
        yield b"".join(map(_field, ("def", "", "", "", name, name))) + details
    yield _END_OF_ROWS
    for row in result.rows:
        yield b"".join(map(_field, row))
    yield _END_OF_ROWS
