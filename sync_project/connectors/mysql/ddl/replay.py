"""Applies an ALTER to a definition, if it is certain that no stored value changed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from sync_project.connectors.mysql.ddl import charsets
from sync_project.connectors.mysql.ddl.charsets import Encoding
from sync_project.connectors.mysql.ddl.clauses import Clause, ConvertCharset, PutColumn, Refusal, SetOption
from sync_project.connectors.mysql.ddl.columns import column_token
from sync_project.connectors.mysql.ddl.dialect import (
    NO_ENGINE_SUBSTITUTION,
    PAD_CHAR_TO_FULL_LENGTH,
    STRICT_ALL_TABLES,
    STRICT_TRANS_TABLES,
    Dialect,
)
from sync_project.connectors.mysql.ddl.errors import NotReplayableError
from sync_project.connectors.mysql.ddl.foreign_keys import alter_foreign_keys, settle_constraint
from sync_project.connectors.mysql.ddl.replay_columns import Slot, arrange, column_renames, define
from sync_project.connectors.mysql.ddl.statements import AlterTable
from sync_project.connectors.mysql.ddl.unique_indexes import alter_unique_indexes
from sync_project.connectors.mysql.ddl.widening import check_change, converted, shape
from sync_project.connectors.mysql.definition import CHARACTER_TYPES, ColumnDefinition, TableDefinition
from sync_project.connectors.mysql.generated import recomputed_columns

_GENERATED_KEY = "my_row_id"


@dataclass(frozen=True)
class Altered:
    """`renames` happen all at once. `dropped` holds old names, and `added` new ones; a name can be in both.

    Old rows hold the `default` of each added column. `definition` may know a default or a label that SHOW
    CREATE TABLE prints inexactly, and may lack a default or a foreign key's name that it prints.
    """

    definition: TableDefinition
    renames: Mapping[str, str]
    dropped: tuple[str, ...]
    added: tuple[str, ...]


def apply_alter(
    definition: TableDefinition, alter: AlterTable, dialect: Dialect, *, values_matter: bool = True
) -> Altered:
    """Raises NotReplayableError if a clause is not understood, or values that matter may have changed."""
    renames = column_renames(definition, alter.clauses)
    if refusals := [clause for clause in alter.clauses if isinstance(clause, Refusal)]:
        refusal = max(refusals, key=lambda refusal: refusal.removes_rows)
        raise NotReplayableError(refusal.reason, refusal.removes_rows)
    if definition.row_end:
        raise NotReplayableError("the table has period columns, which the server adds to its indexes")
    alter = replace(alter, clauses=tuple(settle_constraint(clause, definition) for clause in alter.clauses))
    slots = arrange(definition, alter.clauses)
    if values_matter and (recomputed := recomputed_columns(definition, dialect.has(PAD_CHAR_TO_FULL_LENGTH))):
        raise NotReplayableError(f"generated column {recomputed[0]} may have been computed again")
    if not dialect.mariadb and definition.columns[0].name == _GENERATED_KEY != slots[0].name:
        raise NotReplayableError("MySQL may have kept its generated key in the first place")
    survivors = {slot.old.name.lower(): slot.name for slot in slots if slot.old}
    new = _with_options(definition, alter.clauses, dialect)
    new = replace(new, columns=_columns(definition, new, slots, alter.clauses, dialect, values_matter))
    new = alter_unique_indexes(definition, new, survivors, alter.clauses, dialect)
    new = replace(new, foreign_keys=alter_foreign_keys(definition, new, survivors, alter, dialect))
    dropped = tuple(column.name for column in definition.columns if column.name.lower() not in survivors)
    return Altered(new, renames, dropped, tuple(slot.name for slot in slots if not slot.old))


def _with_options(table: TableDefinition, clauses: Sequence[Clause], dialect: Dialect) -> TableDefinition:
    settings = [(clause.name, clause.value) for clause in clauses if isinstance(clause, SetOption)]
    options = dict(settings)
    inherited = Encoding(table.charset, table.collation)
    encodings = {
        charsets.resolve(clause.charset, clause.collation, inherited, dialect)
        for clause in clauses
        if isinstance(clause, ConvertCharset)
    }
    if not encodings or "charset" in options or "collation" in options:
        encodings.add(
            charsets.resolve(options.get("charset", ""), options.get("collation", ""), inherited, dialect)
        )
    if len(encodings) > 1 or any(options[name] != value for name, value in settings if name != "comment"):
        raise NotReplayableError("table options that contradict each other")
    if [name for name in options if name in ("charset", "collation")] == ["collation", "charset"]:
        raise NotReplayableError("a COLLATE before the CHARACTER SET, which some servers ignore")
    engine = options.get("engine", table.engine)
    if engine != table.engine and not {engine, table.engine} <= _real_engines(dialect):
        raise NotReplayableError("a change of engine that may not keep the rows")
    charset, collation = encodings.pop()
    comment = options.get("comment", table.comment)
    return replace(table, charset=charset, collation=collation, engine=engine, comment=comment)


def _real_engines(dialect: Dialect) -> set[str]:
    engines = {"innodb", "myisam", "aria"} if dialect.mariadb else {"innodb", "myisam"}
    if dialect.has(NO_ENGINE_SUBSTITUTION):  # Otherwise naming a missing engine changes nothing.
        engines |= {"rocksdb", "tokudb"}
    return engines


def _columns(
    old: TableDefinition,
    new: TableDefinition,
    slots: list[Slot],
    clauses: Sequence[Clause],
    dialect: Dialect,
    values_matter: bool,
) -> tuple[ColumnDefinition, ...]:
    encoding = Encoding(new.charset, new.collation)
    columns = define(slots, old, encoding, dialect)
    if any(isinstance(clause, ConvertCharset) for clause in clauses):
        if any(isinstance(s.clause, PutColumn) and s.clause.spec.type in CHARACTER_TYPES for s in slots):
            # Servers differ on whether the column's own character set wins.
            raise NotReplayableError("CONVERT TO together with a new definition of a text column")
        columns = [converted(column, encoding) for column in columns]
    transactional = old.transactional and new.transactional
    strict = dialect.has(STRICT_ALL_TABLES) or (dialect.has(STRICT_TRANS_TABLES) and transactional)
    continued = {
        column_token(s.old.name): (s.old, column) for s, column in zip(slots, columns, strict=True) if s.old
    }
    for position, (slot, column) in enumerate(zip(slots, columns, strict=True)):
        if slot.old is None:
            if values_matter and not column.default_known:
                raise NotReplayableError(f"old rows get a value in column {column.name} that is not known")
            continue
        before = replace(slot.old, expression=_follow_expression(slot.old, continued, dialect))
        if not isinstance(slot.clause, PutColumn):
            columns[position] = replace(column, expression=before.expression)
        if values_matter:
            check_change(before, columns[position], strict, dialect)
    return tuple(columns)


def _follow_expression(
    column: ColumnDefinition,
    continued: Mapping[str, tuple[ColumnDefinition, ColumnDefinition]],
    dialect: Dialect,
) -> tuple[str, ...]:
    """The expression under the new names. Even a lossless change to an input can change its result."""
    tokens = []
    for token in column.expression:
        if token.startswith("`"):
            if token not in continued or not _same_input(*continued[token], dialect):
                raise NotReplayableError(f"an input of generated column {column.name} changed")
            token = column_token(continued[token][1].name)
        tokens.append(token)
    return tuple(tokens)


def _same_input(old: ColumnDefinition, new: ColumnDefinition, dialect: Dialect) -> bool:
    if old.name.lower() != new.name.lower() and not dialect.mariadb:  # Only MariaDB rewrites the expression.
        return False
    return shape(old) == shape(replace(new, length=old.length) if new.type == "varchar" else new)
