"""The messages of pgoutput, version 1."""

import struct
from dataclasses import dataclass
from enum import Enum

_EPOCH_MICROSECONDS = 946_684_800_000_000
_NUMBER = struct.Struct(">I").unpack_from
_TEXT, _NULL, _UNCHANGED, _NEW, _WHOLE_OLD = b"tnuNO"


class Omitted(Enum):
    """A value that the log leaves out: a long one that stayed the same, or a generated one."""

    VALUE = 0


Cell = bytes | Omitted | None


@dataclass(frozen=True)
class Begin:
    commit_lsn: int
    microseconds: int
    xid: int


def begin(message: bytes) -> Begin:
    lsn, time, xid = struct.unpack_from(">QqI", message, 1)
    return Begin(lsn, time + _EPOCH_MICROSECONDS, xid)


def commit_end(message: bytes) -> int:
    return int.from_bytes(message[10:18])


def relation_id(message: bytes) -> int:
    return int.from_bytes(message[1:5])


def relation_columns(message: bytes) -> tuple[list[tuple[str, int, int]], set[str]]:
    """Each column's name, type and type modifier, and the names of those in the replica identity."""
    at = message.index(0, message.index(0, 5) + 1) + 4
    columns, identity = [], set()
    while at < len(message):
        end = message.index(0, at + 1)
        type_oid, modifier = struct.unpack_from(">Ii", message, end + 1)
        name = message[at + 1 : end].decode()
        columns.append((name, type_oid, modifier))
        if message[at] & 1:
            identity.add(name)
        at = end + 9
    return columns, identity


def truncated(message: bytes) -> tuple[int, ...]:
    return struct.unpack_from(f">{_NUMBER(message, 1)[0]}I", message, 6)


def images(message: bytes) -> tuple[list[Cell] | None, list[Cell] | None, bool]:
    """The row as it was and as it is, and whether the first has more than the key."""
    first, at = _cells(message, 6)
    if message[5] == _NEW:
        return None, first, False
    return first, _cells(message, at + 1)[0] if at < len(message) else None, message[5] == _WHOLE_OLD


def _cells(message: bytes, at: int) -> tuple[list[Cell], int]:
    cells: list[Cell] = []
    count, at = int.from_bytes(message[at : at + 2]), at + 2
    for _ in range(count):
        kind = message[at]
        if kind == _TEXT:
            start = at + 5
            at = start + _NUMBER(message, at + 1)[0]
            cells.append(message[start:at])
        elif kind in (_NULL, _UNCHANGED):
            cells.append(None if kind == _NULL else Omitted.VALUE)
            at += 1
        else:
            raise ValueError(f"pgoutput sent a value of the unknown kind {kind}")
    return cells, at
