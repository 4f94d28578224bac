"""Which columns of a source table stay out of the target, and which arrive as hashes."""

import hashlib
import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cache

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

    def __str__(self) -> str:
        option = f"debezium.column.{self.action}.list" if self.qualified else f"columns.{self.action}"
        return f"`{self.text}` of '{option}'"

    def subject(self, table: TableName, column: str) -> str:
        return f"{table if self.qualified else table.name}.{column}"

    def matches(self, table: TableName, column: str) -> bool:
        return bool(re.fullmatch(self.text, self.subject(table, column), re.IGNORECASE | re.DOTALL))


@dataclass(frozen=True)
class ColumnRules:
    patterns: tuple[ColumnPattern, ...] = ()
    salt: str = field(default="", repr=False)

    def action(self, names: Collection[tuple[TableName, str]], *, in_key: bool = False) -> ColumnAction:
        """For a column that has had these names. One that is both excluded and hashed is excluded."""
        found = {each.action for each in self.patterns if any(each.matches(*name) for name in names)}
        lists = any(pattern.action is ColumnAction.INCLUDE for pattern in self.patterns)
        if ColumnAction.EXCLUDE in found or (lists and ColumnAction.INCLUDE not in found and not in_key):
            return ColumnAction.EXCLUDE
        return ColumnAction.HASH if ColumnAction.HASH in found else ColumnAction.INCLUDE

    @property
    def for_inputs(self) -> "ColumnRules":
        """Those that a generated column takes over from its inputs. Debezium's lists name each column."""
        return replace(self, patterns=tuple(each for each in self.patterns if not each.qualified))

    @property
    def schema_key(self) -> bytes:
        return self.derived_key("schema") if self.salt else b""

    @property
    def salt_id(self) -> str:
        """Tells one salt from another."""
        return self.derived_key("id")[:6].hex() if self.salt else ""

    def derived_key(self, purpose: str) -> bytes:
        return _derived_key(self.salt, purpose)


@cache
def _derived_key(salt: str, purpose: str) -> bytes:
    """What is made with it gets stored, so it must be slow to guess the salt from."""
    return hashlib.pbkdf2_hmac("sha256", salt.encode(), purpose.encode(), _SALT_ROUNDS)
