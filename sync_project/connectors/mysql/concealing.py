"""Takes the values of covered columns out of a table's definition, which is stored. They are in defaults and labels."""

import base64
import json
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from sync_project.connectors.mysql.definition import ColumnDefinition, TableDefinition
from sync_project.connectors.mysql.native import Ancestor, NativeSchema

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV


def concealed(
    native: NativeSchema, excluded: Collection[str], hashed: Collection[str], key: bytes = b""
) -> NativeSchema:
    """The log has only the numbers of labels, so those of a hashed column are kept, encrypted under `key`."""
    own = native.definition
    definitions = [own, *filter(None, (each.definition for each in native.ancestors))]
    links = [link for each in definitions for link in each.foreign_keys]
    linked = {name.lower() for link in links for name in (*link.columns, *link.parent_columns)}
    shares_labels = any(c.labels and c.name in hashed and c.name.lower() in linked for c in own.columns)

    def of_table(column: ColumnDefinition) -> ColumnDefinition:
        if column.name in excluded:
            return replace(_unread(column), default=None, default_known=True)
        if column.name in hashed:
            return replace(_sealed(_without_default(column), key), concealed="hashed")
        return replace(column, concealed="")

    def of_ancestor(column: ColumnDefinition) -> ColumnDefinition:
        """Its rules are not known here. Only the values that a foreign key passes on are needed."""
        column = _without_default(column)
        if column.labels and column.name.lower() not in linked:
            return _unread(column)
        return _sealed(column, b"") if shares_labels else column

    ancestors = (
        Ancestor(each.table, each.definition and _with_columns(each.definition, of_ancestor))
        for each in native.ancestors
    )
    return NativeSchema(_with_columns(own, of_table), tuple(ancestors), native.overlapping)


def with_labels(definition: TableDefinition, key: bytes) -> TableDefinition:
    """Labels that were encrypted under another key stay unknown, and a row that has one leads to a new copy."""
    is_sealed = key and any(column.sealed_labels for column in definition.columns)
    return _with_columns(definition, partial(_unsealed, key=key)) if is_sealed else definition


def _with_columns(
    definition: TableDefinition, change: Callable[[ColumnDefinition], ColumnDefinition]
) -> TableDefinition:
    return replace(definition, columns=tuple(map(change, definition.columns)))


def _without_default(column: ColumnDefinition) -> ColumnDefinition:
    return column if column.default is None else replace(column, default=None, default_known=False)


def _unread(column: ColumnDefinition) -> ColumnDefinition:
    """Its cells are still decoded, so each label needs some text."""
    numbers = tuple(f"#{number}" for number in range(len(column.labels)))
    return replace(column, concealed="excluded", labels=numbers, sealed_labels="")


def _sealed(column: ColumnDefinition, key: bytes) -> ColumnDefinition:
    if column.sealed_labels or not column.labels:
        return column
    sealed = _cipher(key).encrypt(json.dumps(column.labels).encode(), None) if key else b""
    return replace(
        column, labels=(None,) * len(column.labels), sealed_labels=base64.b64encode(sealed).decode()
    )


def _unsealed(column: ColumnDefinition, key: bytes) -> ColumnDefinition:
    from cryptography.exceptions import InvalidTag

    if not column.sealed_labels:
        return column
    try:
        labels = json.loads(_cipher(key).decrypt(base64.b64decode(column.sealed_labels), None))
    except InvalidTag:
        return column
    return replace(column, labels=tuple(labels), sealed_labels="")


def _cipher(key: bytes) -> "AESSIV":
    """It gives equal labels one text, so that stored definitions can be compared."""
    from cryptography.hazmat.primitives.ciphers.aead import AESSIV

    return AESSIV(key)
