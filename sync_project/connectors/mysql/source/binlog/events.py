"""The layout of binlog events, other than their rows."""

import re
import struct
import uuid
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from sync_project.model.schema import TableName

HEADER = struct.Struct("<IBIIIH")  # time, type, server, size, end position, flags
BODY = HEADER.size
USES_TEMPORARY_TABLE = 0x4
ARTIFICIAL = 0x20
IGNORABLE = 0x80

QUERY = 2
STOP = 3
ROTATE = 4
FORMAT_DESCRIPTION = 15
XID = 16
EXECUTE_LOAD_QUERY = 18
TABLE_MAP = 19
INCIDENT = 26
GTID = 33
ANONYMOUS_GTID = 34
XA_PREPARE = 38
TRANSACTION_PAYLOAD = 40
TAGGED_GTID = 42
ANNOTATION = 160
MARIADB_GTID = 162
COMPRESSED_QUERY = 165
GTIDS = frozenset({GTID, ANONYMOUS_GTID, TAGGED_GTID, MARIADB_GTID})
HEARTBEATS = frozenset({27, 41})
INSERTS = frozenset({23, 30, 166, 169})
DELETES = frozenset({25, 32, 168, 171})
# Stop, the context of a statement that follows, group replication's bookkeeping, and MariaDB's.
WITHOUT_EFFECT = frozenset({3, 5, 9, 11, 13, 14, 17, 28, 29, 35, 36, 37, 161, 163, 164})

_NO_FOREIGN_KEY_CHECKS = 0x2
_MARIADB_STANDALONE = 0x1

Gtid = tuple[str, int] | tuple[int, int, int]  # origin and number; or domain, server and number

# The sizes of a query's status variables, by code. The others are read by their own rules.
_STATUS_SIZES = {0: 4, 1: 8, 3: 4, 4: 6, 7: 2, 8: 2, 9: 8, 10: 4, 13: 3, 16: 1, 17: 8, 18: 2, 19: 1, 20: 1}
_STATUS_SIZES |= {128: 3, 129: 8}
_UNFINISHED_ALTER = 0x2 | 0x8  # MariaDB's two-phase ALTER: started, or rolled back
_MARIADB_EXPLICIT_DEFAULTS = 1 << 24
_REPLACE = re.compile(rb"\breplace\b(?!\s*\()")


@dataclass(frozen=True)
class Query:
    """`collation` is the ID of the client's. `failed` statements may have done part of their work."""

    text: bytes
    database: str
    failed: bool
    sql_mode: int
    collation: int | None
    connection_collation: int | None
    time_zone: str
    explicit_timestamp_defaults: bool | None
    takes_effect: bool


def query_text(event: bytes) -> bytes:
    text = event[BODY + 14 + event[BODY + 8] + int.from_bytes(event[BODY + 11 : BODY + 13], "little") :]
    return zlib.decompress(text[1 + (text[0] & 7) :]) if event[4] == COMPRESSED_QUERY else text


def read_query(event: bytes) -> Query:
    name_length, error, status_length = struct.unpack_from("<BHH", event, BODY + 8)
    start = BODY + 13
    status = _status_variables(event[start : start + status_length])
    explicit = bool(status[16][0]) if 16 in status else None
    if int.from_bytes(status.get(0, b""), "little") & _MARIADB_EXPLICIT_DEFAULTS:
        explicit = True
    return Query(
        text=query_text(event),
        database=event[start + status_length :][:name_length].decode(),
        failed=error != 0,
        sql_mode=int.from_bytes(status.get(1, b""), "little"),
        collation=int.from_bytes(status[4][:2], "little") if 4 in status else None,
        connection_collation=int.from_bytes(status[4][2:4], "little") if 4 in status else None,
        time_zone=status.get(5, b"")[1:].decode(),
        explicit_timestamp_defaults=explicit,
        takes_effect=not status.get(130, b"\0")[0] & _UNFINISHED_ALTER,
    )


def _status_variables(data: bytes) -> dict[int, bytes]:
    """Like a replica, stop at an unknown code: those that matter come first."""
    found, at = {}, 0
    while at < len(data):
        code, at = data[at], at + 1
        if code in _STATUS_SIZES:
            size = _STATUS_SIZES[code]
        elif code in (5, 6):
            size = 1 + data[at]
        elif code == 11:  # user and host
            size = 2 + data[at] + data[at + 1 + data[at]]
        elif code == 12:  # database names, unless there are too many
            count = data[at] if data[at] < 254 else 0
            size = 1 + sum(len(name) + 1 for name in data[at + 1 :].split(b"\0")[:count])
        elif code == 130:
            size = 9 if data[at] & 0xC else 1
        elif code == 131:
            size = 1 + 4 * data[at]
        else:
            break
        found[code], at = data[at : at + size], at + size
    return found


def mapped_table(event: bytes) -> TableName:
    start = BODY + 9
    end = start + event[start - 1]
    return TableName(event[start:end].decode(), event[end + 2 : end + 2 + event[end + 1]].decode())


def follows_start(format_description: bytes) -> bool:
    """Whether the server began this file as it started. After a rotation the field is zero."""
    return any(format_description[BODY + 52 : BODY + 56])


def checks_foreign_keys(rows_event: bytes) -> bool:
    return not rows_event[BODY + 6] & _NO_FOREIGN_KEY_CHECKS


def announces_replace(annotation: bytes) -> bool:
    text = annotation[BODY:1024].lower()
    return b"replace" in text and _REPLACE.search(text) is not None


def prepared_xid(event: bytes) -> str | None:
    """As XA COMMIT will spell it, or None if this event itself commits."""
    one_phase, format_id, global_length, branch_length = struct.unpack_from("<BiII", event, BODY)
    data = event[BODY + 13 :]
    global_id, branch = data[:global_length], data[global_length:][:branch_length]
    return None if one_phase else f"x'{global_id.hex()}',x'{branch.hex()}',{format_id}"


def gtid(event: bytes) -> Gtid:
    kind = event[4]
    if kind == MARIADB_GTID:
        number, domain = struct.unpack_from("<QI", event, BODY)
        return domain, int.from_bytes(event[5:9], "little"), number
    if kind == GTID:
        return _origin(event[BODY + 1 : BODY + 17]), int.from_bytes(event[BODY + 17 : BODY + 25], "little")
    return _tagged_gtid(event) if kind == TAGGED_GTID else ("", 0)


def needs_commit(gtid_event: bytes) -> bool:
    """MariaDB's stands for the BEGIN too."""
    return gtid_event[4] == MARIADB_GTID and not gtid_event[BODY + 12] & _MARIADB_STANDALONE


@lru_cache(maxsize=256)
def _origin(raw: bytes) -> str:
    return str(uuid.UUID(bytes=raw))


def _tagged_gtid(event: bytes) -> tuple[str, int]:
    """MySQL 8.3 writes these as numbered fields of variable-length integers."""
    at = BODY

    def integers(count: int) -> list[int]:
        nonlocal at
        values = []
        for _ in range(count):
            size = (~event[at] & (event[at] + 1)).bit_length()
            values.append(int.from_bytes(event[at : at + size], "little") >> min(size, 8))
            at += size
        return values

    integers(6)  # version, size, last needed field; field 0: flags; field 1
    origin = uuid.UUID(bytes=bytes(integers(16)))
    _, number, _, tag_length = integers(4)
    return f"{origin}:{event[at : at + tag_length].decode().lower()}", number >> 1


def payload_events(event: bytes) -> Iterator[bytes]:
    """The events inside a compressed transaction, which have no checksums of their own."""
    import zstandard

    fields, at = {}, BODY
    while kind := event[at]:
        size = event[at + 1]
        fields[kind], at = event[at + 2 : at + 2 + size], at + 2 + size
    if fields.get(2) != b"\0":
        raise ValueError("a transaction is compressed in an unknown way")
    try:
        with zstandard.ZstdDecompressor().stream_reader(
            memoryview(event)[at + 1 :], read_across_frames=True
        ) as data:
            while header := data.read(BODY):
                size = HEADER.unpack(header)[3]
                inner = header + data.read(max(size - BODY, 0))
                if len(inner) != size:
                    raise ValueError("a compressed transaction is cut short")
                yield inner
    except zstandard.ZstdError as error:
        raise ValueError(f"a compressed transaction is damaged: {error}") from None
