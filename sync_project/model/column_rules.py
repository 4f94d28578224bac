"""Which columns of a source table stay out of the target, and which arrive as hashes."""

import hashlib
import re
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

from sync_project.model.errors import Place
from sync_project.model.schema import TableName

_SALT_ROUNDS = 50_000


class ColumnAction(StrEnum):
    EXCLUDE = "exclude"
    HASH = "hash"
    INCLUDE = "include"  # columns that no such pattern matches are excluded, unless they are in the key


@dataclass(frozen=True)
class ColumnPattern:
    """A regular expression for `table.column`, or for `database.table.column` if it is `qualified`."""

    action: ColumnAction
    text: str
    qualified: bool = False
    place: Place | None = field(default=None, compare=False)

    def subject(self, table: TableName, column: str) -> str:
        return f"{table if self.qualified else table.name}.{column}"

    def matches(self, table: TableName, column: str) -> bool:
        return bool(re.fullmatch(self.text, self.subject(table, column), re.IGNORECASE | re.DOTALL))


@dataclass(frozen=True)
class ColumnRules:
    patterns: tuple[ColumnPattern, ...] = ()
    salt: str = field(default="", repr=False)

    def action(self, table: TableName, column: str, *, in_key: bool = False) -> ColumnAction:
        """A column that is both excluded and hashed is excluded."""
        found = {pattern.action for pattern in self.patterns if pattern.matches(table, column)}
        lists = any(pattern.action is ColumnAction.INCLUDE for pattern in self.patterns)
        if ColumnAction.EXCLUDE in found or (lists and ColumnAction.INCLUDE not in found and not in_key):
            return ColumnAction.EXCLUDE
        return ColumnAction.HASH if ColumnAction.HASH in found else ColumnAction.INCLUDE

    @cached_property
    def salt_id(self) -> str:
        """Tells one salt from another. It is stored, so it is slow to guess from."""
        return hashlib.pbkdf2_hmac("sha256", self.salt.encode(), b"salt id", _SALT_ROUNDS, 6).hex()
