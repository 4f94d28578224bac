"""Follows a table's unique indexes, which decide its key and MariaDB's hidden columns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from sync_project.connectors.mysql.ddl.charsets import BYTES_PER_CHARACTER
from sync_project.connectors.mysql.ddl.clauses import AddUnique, Clause, DropIndex, RenameIndex
from sync_project.connectors.mysql.ddl.columns import CAPACITY
from sync_project.connectors.mysql.ddl.dialect import Dialect
from sync_project.connectors.mysql.ddl.errors import NotReplayableError
from sync_project.connectors.mysql.definition import ColumnDefinition, TableDefinition, UniqueIndex, UniqueKey

_MAX_KEY_BYTES = {"innodb": 3072, "myisam": 1000}
_KEY_CHANGED = "the table's key changed"
_HASH_UNCLEAR = "a UNIQUE index that may have gained or lost its hidden hash column"


def may_hash(index: UniqueIndex, engine: str, dialect: Dialect) -> bool:
    """MEMORY and NDB have hash indexes of their own, which need no hidden column."""
    return dialect.version >= 100403 and dialect.mariadb and engine != "memory" and index.name != "PRIMARY"


def _candidates(indexes: Iterable[UniqueIndex], columns: Sequence[ColumnDefinition]) -> list[UniqueIndex]:
    required = {column.name.lower() for column in columns if not column.nullable}
    # Adding a primary key makes its columns NOT NULL.
    found = [i for i in indexes if i.name == "PRIMARY" or all(name.lower() in required for name in i.columns)]
    return sorted((index for index in found if not index.overlong), key=lambda index: index.name != "PRIMARY")


def _as_key(index: UniqueIndex) -> UniqueKey:
    whole = next((position for position, prefix in enumerate(index.prefixes) if prefix), len(index.columns))
    return UniqueKey(index.name, index.columns, 0 if index.hashed else whole)


def key_index(indexes: Iterable[UniqueIndex], columns: Sequence[ColumnDefinition]) -> UniqueIndex | None:
    return next(iter(_candidates(indexes, columns)), None)


def choose_key(indexes: Iterable[UniqueIndex], columns: Sequence[ColumnDefinition]) -> UniqueKey | None:
    return _as_key(index) if (index := key_index(indexes, columns)) else None


def alter_unique_indexes(
    old: TableDefinition,
    new: TableDefinition,
    survivors: Mapping[str, str],
    clauses: Sequence[Clause],
    dialect: Dialect,
) -> TableDefinition:
    """Give `new` its indexes. `survivors` maps old column names, in lower case, to the new ones."""
    dropped = {clause.name.lower() for clause in clauses if isinstance(clause, DropIndex)}
    renamed = {clause.old.lower(): clause.new for clause in clauses if isinstance(clause, RenameIndex)}
    known = {index.name.lower() for index in old.unique_indexes}
    if dropped - known and any(index.hashed and not index.name for index in old.unique_indexes):
        raise NotReplayableError(_HASH_UNCLEAR)
    indexes: list[UniqueIndex] = []
    key = None
    for index in old.unique_indexes:
        if index.name.lower() in dropped or not (kept := _carry(index, new, survivors, dialect)):
            continue
        indexes.append(replace(kept, name=renamed.get(index.name.lower(), index.name)))
        if old.key and index.name == old.key.name and len(kept.columns) == len(index.columns):
            key = indexes[-1]
    for clause in clauses:
        if isinstance(clause, AddUnique):
            indexes += _added(clause, known, new, dialect)
    _check_key(old, key, _candidates(indexes, new.columns))
    return replace(
        new,
        key=_as_key(key) if key else None,
        hidden_columns=sum(index.hashed for index in indexes),
        unique_indexes=tuple(indexes),
    )


def _check_key(old: TableDefinition, key: UniqueIndex | None, candidates: list[UniqueIndex]) -> None:
    if key != next(iter(candidates), None) or (old.key is None) != (key is None):
        raise NotReplayableError(_KEY_CHANGED)
    # The server may sort another index ahead of one that holds prefixes or hashes.
    if key and key.name != "PRIMARY" and (key.hashed or any(key.prefixes)) and len(candidates) > 1:
        raise NotReplayableError("the table's key may have changed")


def _carry(
    index: UniqueIndex, new: TableDefinition, survivors: Mapping[str, str], dialect: Dialect
) -> UniqueIndex | None:
    columns, prefixes = [], []
    for name, prefix in zip(index.columns, index.prefixes, strict=True):
        if name.lower() in survivors:
            columns.append(survivors[name.lower()])
            prefixes.append(prefix)
        elif new.find(name):  # The server would move the index to the new column of that name.
            raise NotReplayableError(f"indexed column {name} was replaced")
    if not columns:
        return None
    kept = replace(index, columns=tuple(columns), prefixes=tuple(prefixes))
    # Whether MariaDB keeps a hash that was asked for but is not needed depends on the kind of ALTER.
    hashed = _needs_hash(kept, new, dialect)
    if hashed != index.hashed and (index.hashed or not index.name):
        raise NotReplayableError(_HASH_UNCLEAR)
    return replace(kept, hashed=hashed)


def _added(clause: AddUnique, known: set[str], new: TableDefinition, dialect: Dialect) -> list[UniqueIndex]:
    index = clause.index
    if clause.if_not_exists and index.name.lower() in known - {""}:
        return []
    columns, prefixes = [], []
    for name, prefix in zip(index.columns, index.prefixes, strict=True):
        if not (column := new.find(name)):
            raise NotReplayableError(f"an index names column {name}, which is not known")
        columns.append(column.name)
        prefixes.append(0 if prefix == column.length else prefix)
    index = replace(index, columns=tuple(columns), prefixes=tuple(prefixes))
    hashed = (index.hashed and may_hash(index, new.engine, dialect)) or _needs_hash(index, new, dialect)
    if clause.if_not_exists and index.name != "PRIMARY":  # A plain index may have had the name.
        if hashed:
            raise NotReplayableError(_HASH_UNCLEAR)
        index = replace(index, name="")
    return [replace(index, hashed=hashed)]


def _needs_hash(index: UniqueIndex, table: TableDefinition, dialect: Dialect) -> bool:
    if not may_hash(index, table.engine, dialect):
        return False
    least = most = 0
    for name, prefix in zip(index.columns, index.prefixes, strict=True):
        column = table.find(name)
        assert column is not None
        if column.type in (*CAPACITY, "geometry") and not prefix:
            return True
        if column.type in (*CAPACITY, "char", "varchar", "binary", "varbinary"):
            least += (prefix or column.length) * BYTES_PER_CHARACTER.get(column.charset, 1)
        else:
            most += 32  # No other type takes more.
    limit = _MAX_KEY_BYTES.get(table.engine, 1000)
    if least + most > limit and (least <= limit or table.engine not in _MAX_KEY_BYTES):
        raise NotReplayableError(_HASH_UNCLEAR)
    return least > limit
