"""A place in PostgreSQL's write-ahead log."""

import json
from dataclasses import asdict, dataclass

_PREFIX = "wal "


def lsn_text(lsn: int) -> str:
    return f"{lsn >> 32:X}/{lsn & 0xFFFFFFFF:X}"


def lsn_number(text: str) -> int:
    high, low = text.split("/")
    return int(high, 16) << 32 | int(low, 16)


@dataclass(frozen=True)
class WalPosition:
    """Before every transaction whose commit starts at `lsn` or later.

    The log grows with every write to the server, ours too. So an end may say that nothing of the slot's
    was committed from `quiet_since` on. DDL is not in the log: `definitions` is a digest that stands for it.
    It is stored as JSON under its field names, so those cannot change.
    """

    server: str = ""
    slot: str = ""
    lsn: int = 0
    definitions: str = ""
    quiet_since: int | None = None

    def covers(self, other: "WalPosition") -> bool:
        if self.server != other.server:
            return False
        quiet = other.quiet_since is not None and self.lsn >= other.quiet_since
        return self.lsn >= other.lsn or (quiet and self.definitions == other.definitions)

    def advanced_to(self, other: "WalPosition") -> "WalPosition":
        return other if other.lsn >= self.lsn else self

    def dump(self) -> str:
        return _PREFIX + json.dumps(asdict(self))

    @staticmethod
    def load(text: str) -> "WalPosition":
        fields = json.loads(text.removeprefix(_PREFIX)) if text.startswith(_PREFIX) else {}
        return WalPosition(**fields)

    def __str__(self) -> str:
        return lsn_text(self.lsn)
