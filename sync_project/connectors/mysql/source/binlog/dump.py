"""The replication connection: asks for the log from some point on, and hands out checked events."""

import secrets
import struct
import zlib
from collections.abc import Iterator
from contextlib import closing

from sync_project.connectors.mysql.client import SILENCE_SECONDS, RefusedError
from sync_project.connectors.mysql.decoding._kernel import Events
from sync_project.connectors.mysql.server import Server
from sync_project.connectors.mysql.source.binlog import events
from sync_project.connectors.mysql.source.position import FIRST_OFFSET, LogPoint
from sync_project.model.errors import UnreadableLogError

UNREADABLE = frozenset({29, 1236, 1373})  # error codes: a file is missing or damaged
_COM_BINLOG_DUMP = 0x12
_STOP_AT_END = 0x1
_SEND_ANNOTATIONS = 0x2
_LARGEST_PACKET = 0xFFFFFF
_OFFSET_MASK = 0xFFFFFFFF
_RECEIVE_BYTES = 1 << 20
_BACKLOG_BYTES = 1 << 13
_CRC32_OF_INTACT = 0x2144DF1C  # of any data followed by its own CRC-32
_SPECIAL = bytes([events.FORMAT_DESCRIPTION, events.ROTATE, *events.HEARTBEATS])
_HEARTBEAT_NANOSECONDS = 2 * 10**9


class Dump:
    """`file` and `created` describe the file of the events last read: one read never spans two files.

    `backlog` says that they came in bulk, so more are likely waiting. `heartbeats` counts the times
    that the server had nothing to send.
    """

    def __init__(
        self, server: Server, start: LogPoint, *, follow: bool, after_gtids: str | None = None
    ) -> None:
        self._catalog = server.address.catalog
        self._session = session = server.connect()
        self._buffer = b""
        self._pieces: list[bytes] = []
        self._quiet_seconds = 0.0
        self._checksums = server.variables["binlog_checksum"] != "NONE"
        self._next_file = self.file = start.file
        self.created = self.heartbeats = 0
        self.ended = self.backlog = False
        # The request has 32 bits for the offset. Past them, the caller skips what it has seen.
        self._offset = start.offset if start.offset <= _OFFSET_MASK else FIRST_OFFSET
        flags = 0 if follow else _STOP_AT_END
        if server.mariadb:  # from 11.4 on, events do not carry their offsets, so none may be left out
            flags |= _SEND_ANNOTATIONS
        ids = server.address.options.server_ids
        # The server hangs up on a replica when another comes with the same ID; 0 is exempt.
        replica_id = 0 if not follow else secrets.choice(ids or range(1 << 30, 1 << 31))
        try:
            checksum = server.variables["binlog_checksum"]
            session.rows(  # MySQL 8.0.26 renamed these
                """SET @master_binlog_checksum = %s, @source_binlog_checksum = %s,
                       @master_heartbeat_period = %s, @source_heartbeat_period = %s, @mariadb_slave_capability = 4""",
                [checksum, checksum, _HEARTBEAT_NANOSECONDS, _HEARTBEAT_NANOSECONDS],
            )
            if after_gtids is not None:
                session.rows("SET @slave_connect_state = %s", [after_gtids])
            request = (
                struct.pack("<BIHI", _COM_BINLOG_DUMP, self._offset, flags, replica_id) + start.file.encode()
            )
            with session.errors():
                session.socket.sendall(struct.pack("<I", len(request)) + request)
        except BaseException:
            session.close()
            raise

    def read(self, seconds: float) -> Events:
        """Events without their checksums, each with the offset at which it ends. Waits at most so long."""
        if found := self._split():
            return found
        self.backlog = not self.ended and self._receive(seconds) and len(self._buffer) > _BACKLOG_BYTES
        return self._split()

    def read_to_end(self) -> Iterator[tuple[int, bytes]]:
        while not self.ended:
            yield from self.read(1)

    def interrupt(self) -> None:
        self._session.interrupt()

    def close(self) -> None:
        self._session.close()

    def _receive(self, seconds: float) -> bool:
        connection = self._session.socket
        with self._session.errors():
            connection.settimeout(max(seconds, 0.001))
            try:
                parts = [self._buffer, connection.recv(_RECEIVE_BYTES)]
            except TimeoutError:
                self._quiet_seconds += seconds
                if self._quiet_seconds > SILENCE_SECONDS:
                    raise TimeoutError("The binlog has gone silent") from None
                return False
            self._quiet_seconds = 0
            connection.settimeout(SILENCE_SECONDS)
            length = int.from_bytes(b"".join(part[:3] for part in parts)[:3], "little")
            missing = length - sum(map(len, parts))
            while missing > _RECEIVE_BYTES // 16 and parts[-1]:  # a large packet is joined once
                parts.append(connection.recv(_RECEIVE_BYTES))
                missing -= len(parts[-1])
            if not parts[-1]:
                raise ConnectionError("The server closed the replication connection")
        self._buffer = b"".join(parts)
        return True

    def _split(self) -> Events:
        found = Events()
        data, at, offset = self._buffer, 0, self._offset
        while True:
            if not self._pieces:
                at, offset = found.take(data, at, offset, self._checksums, _SPECIAL)
            if at + 4 > len(data):
                break
            length = data[at] | data[at + 1] << 8 | data[at + 2] << 16
            start, end = at + 4, at + 4 + length
            if end > len(data):
                break
            if length == _LARGEST_PACKET or self._pieces:
                self._pieces.append(data[start:end])
                if length == _LARGEST_PACKET:
                    at = end
                    continue
                self._pieces[0] = self._pieces[0][1:]
                event, self._pieces = b"".join(self._pieces), []
            elif not length or data[start]:
                if not found:
                    self._end(data[start:end])
                break
            else:
                event = data[start + 1 : end]
            if len(event) < events.BODY:
                raise self._damaged(offset)
            time, kind, _, size, end_offset, flags = events.HEADER.unpack_from(event)
            if kind == events.FORMAT_DESCRIPTION:
                if found:
                    break
                self.file, self.created, self._checksums = self._next_file, time, event[-5] == 1
            elif size != len(event) or (self._checksums and zlib.crc32(event) != _CRC32_OF_INTACT):
                raise self._damaged(offset)
            at = end
            if self._checksums:
                event = event[:-4]
            if kind == events.ROTATE:
                offset = int.from_bytes(event[events.BODY : events.BODY + 8], "little")
                self._next_file = event[events.BODY + 8 :].decode(errors="replace")
            elif kind in events.HEARTBEATS:
                self.heartbeats += 1
            elif not flags & events.ARTIFICIAL:
                if end_offset:
                    offset += (end_offset - offset) & _OFFSET_MASK  # these wrap at 4 GiB
                elif kind != events.FORMAT_DESCRIPTION:
                    offset += size
                found.append(offset, event)
        self._buffer, self._offset = data[at:], offset
        return found

    def _end(self, packet: bytes) -> None:
        if packet[:1] != b"\xff":
            self.ended = True
            return
        code, detail = int.from_bytes(packet[1:3], "little"), packet[9:].decode(errors="replace")
        raise RefusedError(self._catalog, code, detail.rstrip(".") + ".")

    def _damaged(self, offset: int) -> UnreadableLogError:
        return UnreadableLogError(
            f"The binlog event of catalog {self._catalog} at {self.file}:{offset} fails its checksum."
        )


def transaction_starts(
    server: Server, start: LogPoint, after_gtids: str | None = None
) -> Iterator[tuple[LogPoint, int]]:
    """Yields where and when each transaction starts, up to the end of the log."""
    with closing(Dump(server, start, follow=False, after_gtids=after_gtids)) as dump:
        for end, event in dump.read_to_end():
            time, kind, _, size, *_ = events.HEADER.unpack_from(event)
            if kind in events.GTIDS:
                yield LogPoint(dump.file, end - size), time
