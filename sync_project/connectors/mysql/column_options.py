"""The options that keep a source's columns out of the target, or hash them."""

import re
from typing import Annotated

from pydantic import PlainValidator, SecretStr

from sync_project.connectors.common.options import HASH_SALT, CatalogOptions, option
from sync_project.model.column_rules import ColumnAction, ColumnPattern, ColumnRules

_DEBEZIUM_EXCLUDE, _DEBEZIUM_INCLUDE = "debezium.column.exclude.list", "debezium.column.include.list"
COLUMN_KEYS = frozenset({"columns.exclude", "columns.hash", HASH_SALT, _DEBEZIUM_EXCLUDE, _DEBEZIUM_INCLUDE})
# A comma that is escaped, in a class or in a count belongs to its pattern.
_LISTED = re.compile(r"(?:\\.|\[(?:\\.|[^\]\\])*\]|\{[0-9]*,[0-9]*\}|[^,])+", re.DOTALL)


def _read_patterns(value: object) -> tuple[str, ...]:
    texts = tuple(filter(None, map(str.strip, _LISTED.findall(str(value)))))
    for number, text in enumerate(texts, 1):
        # Python would take these for other characters, and leave columns in.
        if re.search(r"\[:\w+:\]|&&\[", text):
            raise ValueError(f"Pattern {number} has a POSIX class or &&. List the characters, as in [0-9].")
        try:
            re.compile(text)
        except (re.error, RecursionError, OverflowError):
            raise ValueError(
                f"Pattern {number} is not a valid regular expression. Write .* for any text."
            ) from None
    return texts


Patterns = Annotated[tuple[str, ...], PlainValidator(_read_patterns)]


class ColumnOptions(CatalogOptions):
    excluded_columns: Patterns = option(
        "columns.exclude", "Patterns of table.column, between commas, for columns that are left out.", ()
    )
    hashed_columns: Patterns = option(
        "columns.hash", "Patterns of table.column, between commas, for columns that arrive as hashes.", ()
    )
    salt: SecretStr | None = option(
        HASH_SALT, "What is hashed in front of each value, best given as ${secret_values.name}.", None
    )
    debezium_excluded: Patterns = option(
        _DEBEZIUM_EXCLUDE, "As 'columns.exclude', with patterns of database.table.column.", ()
    )
    debezium_included: Patterns = option(
        _DEBEZIUM_INCLUDE, "Patterns of database.table.column. All others are left out, but for keys.", ()
    )

    @property
    def column_rules(self) -> ColumnRules:
        patterns = (
            *(ColumnPattern(ColumnAction.EXCLUDE, text) for text in self.excluded_columns),
            *(ColumnPattern(ColumnAction.HASH, text) for text in self.hashed_columns),
            *(ColumnPattern(ColumnAction.EXCLUDE, text, qualified=True) for text in self.debezium_excluded),
            *(ColumnPattern(ColumnAction.INCLUDE, text, qualified=True) for text in self.debezium_included),
        )
        return ColumnRules(
            patterns, self.salt.get_secret_value() if self.salt and self.hashed_columns else ""
        )

    def contradiction(self) -> tuple[str, str] | None:
        if self.hashed_columns and not self.column_rules.salt:
            return (
                "columns.hash",
                f"Give '{HASH_SALT}' with it, as ${{secret_values.name}}. It cannot be empty.",
            )
        if self.debezium_excluded and self.debezium_included:
            return _DEBEZIUM_INCLUDE, f"Give either this or '{_DEBEZIUM_EXCLUDE}'."
        return None
