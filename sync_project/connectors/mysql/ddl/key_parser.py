"""The grammar of indexes and constraints."""

from sync_project.connectors.mysql.ddl.clauses import AddForeignKey, AddUnique
from sync_project.connectors.mysql.ddl.cursor import Cursor
from sync_project.connectors.mysql.ddl.errors import NotUnderstoodError
from sync_project.connectors.mysql.definition import ForeignKey, UniqueIndex

_CONSTRAINTS = ("PRIMARY KEY", "UNIQUE", "FOREIGN KEY", "CHECK")
_PLAIN_INDEXES = ("INDEX", "KEY", "FULLTEXT", "SPATIAL", "VECTOR INDEX", "VECTOR KEY", "VECTOR (")
_ACTIONS = {"CASCADE": "cascade", "SET NULL": "set null", "RESTRICT": "", "NO ACTION": "", "SET DEFAULT": ""}


def at_key(cursor: Cursor) -> bool:
    return bool(cursor.at("CONSTRAINT", *_CONSTRAINTS, *_PLAIN_INDEXES))


def parse_key(cursor: Cursor, database: str) -> list[AddUnique] | list[AddForeignKey]:
    """Read an index or constraint of a table in `database`, and return it if a definition holds it."""
    constraint = ""
    if cursor.accept("CONSTRAINT"):
        cursor.accept("IF NOT EXISTS")  # It goes with CHECK alone.
        constraint = "" if cursor.at(*_CONSTRAINTS) else cursor.name()
    kind = cursor.accept(*_CONSTRAINTS)
    if kind in ("", "CHECK"):
        while not _at_key_end(cursor):
            cursor.skip()
        return []
    if kind == "UNIQUE":
        cursor.accept("INDEX", "KEY")
    if_not_exists = bool(cursor.accept("IF NOT EXISTS"))
    name = "" if cursor.at("(", "USING") else cursor.name()
    if kind == "FOREIGN KEY":
        columns = cursor.bracketed(cursor.name)
        cursor.expect("REFERENCES")
        return [AddForeignKey(parse_reference(cursor, database, constraint, columns), name, if_not_exists)]
    name = "PRIMARY" if kind == "PRIMARY KEY" else name or constraint
    return parse_unique(cursor, name, parse_index_type(cursor), if_not_exists)


def _at_key_end(cursor: Cursor) -> bool:
    return cursor.at_item_end() or bool(cursor.at("PARTITION BY", "REMOVE PARTITIONING"))


def parse_index_type(cursor: Cursor) -> bool:
    """Tell whether USING HASH comes next."""
    return bool(cursor.accept("USING", "TYPE")) and cursor.setting() == "hash"


def parse_unique(cursor: Cursor, name: str, hashed: bool, if_not_exists: bool) -> list[AddUnique]:
    """Read an index from its parts on. One over an expression or a period is left out: it is no key."""
    cursor.expect("(")
    columns, prefixes, plain = [], [], True
    while True:
        if cursor.at("("):
            cursor.group()
            plain = False
        else:
            columns.append(cursor.name())
            prefixes.append(0)
            if cursor.accept("("):
                prefixes[-1] = cursor.integer()
                cursor.expect(")")
        cursor.accept("ASC", "DESC")
        if cursor.accept("WITHOUT OVERLAPS"):
            plain = False
        if cursor.expect(",", ")") == ")":
            break
    while not _at_key_end(cursor):
        if cursor.at("USING", "TYPE"):
            hashed = parse_index_type(cursor)
        else:
            cursor.skip()
    index = UniqueIndex(name, tuple(columns), tuple(prefixes), hashed)
    return [AddUnique(index, if_not_exists)] if plain else []


def parse_reference(cursor: Cursor, database: str, name: str, columns: tuple[str, ...]) -> ForeignKey:
    """Read what follows REFERENCES. A bare parent is in the child's database, not the session's."""
    parent = cursor.table(database)
    parent_columns = cursor.bracketed(cursor.name)
    cursor.accept("MATCH FULL", "MATCH PARTIAL", "MATCH SIMPLE")
    actions: dict[str, str] = {}
    while event := cursor.accept("ON DELETE", "ON UPDATE"):
        if event in actions:
            raise NotUnderstoodError
        actions[event] = _ACTIONS[cursor.expect(*_ACTIONS)]
    on_delete, on_update = actions.get("ON DELETE", ""), actions.get("ON UPDATE", "")
    return ForeignKey(name, columns, parent, parent_columns, on_delete, on_update)
