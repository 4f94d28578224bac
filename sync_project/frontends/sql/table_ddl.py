"""The grammar of CREATE TABLE with columns, ALTER TABLE and DROP TABLE."""

from collections.abc import Sequence

from sync_project.frontends.description import ColumnList, DeclaredColumn, DefineTable, Like, Name, Option
from sync_project.frontends.sql import statements as sql
from sync_project.frontends.sql.clauses import ClauseParser
from sync_project.frontends.sql.types import parse_type
from sync_project.model.errors import Place, SyncError
from sync_project.model.schema import Column, ComputedColumn

_CREATE = (
    "Write CREATE TABLE [IF NOT EXISTS] name (column type [NOT NULL] [COMMENT '...'], ... "
    "[, PRIMARY KEY (column, ...) NOT ENFORCED]) [COMMENT '...'] [PARTITIONED BY (column, ...)] [WITH (...)]."
)
_ALTER = (
    "Write ALTER TABLE name and then SET ('key' = 'value', ...), RENAME TO name, RENAME column TO name, "
    "ADD column type [COMMENT '...'] or MODIFY column type COMMENT '...'."
)
_LIKE_PARTS = ("CONSTRAINTS", "DISTRIBUTION", "GENERATED", "METADATA", "OPTIONS", "PARTITIONS", "WATERMARKS")
_LIKE = (
    f"Write LIKE table [(INCLUDING | EXCLUDING | OVERWRITING, then ALL or one of {', '.join(_LIKE_PARTS)})]."
)


class TableDdlParser(ClauseParser):
    def _parse_table_definition(
        self, name: Name, if_not_exists: bool, place: Place, *, temporary: bool = False
    ) -> sql.CreateTable | DefineTable:
        columns: list[DeclaredColumn | ComputedColumn] = []
        keys: list[ColumnList] = []
        watermarks: list[Place] = []
        likes: list[Like] = []
        if self.accept("("):
            self._parse_list(lambda: self._parse_table_element(columns, keys, watermarks, likes))
            self.expect(")", remedy=_CREATE)
        comment = self._parse_comment()
        partitioned_by = self._parse_partitioning()
        options = self._parse_options() if self.accept("WITH") else ()
        like = self._parse_like() if self.at("LIKE") else next(iter(likes), None)
        if self.at("AS"):
            raise SyncError(
                "A table that is filled from another takes its columns from there.",
                "Write CREATE TABLE name AS TABLE source, or define the table and fill it with INSERT INTO.",
                self.place,
            )
        self._parse_end(_CREATE)
        if len(keys) > 1:
            raise SyncError("The table has two primary keys.", "List all key columns in one.", keys[1].place)
        if not (columns or like):
            raise SyncError("The table has no columns.", _CREATE, place)
        key = keys[0] if keys else None
        _check_names(columns, [names for names in (key, partitioned_by) if names and not like])
        if temporary or like or _points_to_a_server(options):
            return DefineTable(name, tuple(columns), key, options, like, if_not_exists, place)
        stored = tuple(c for c in columns if isinstance(c, DeclaredColumn) and not c.metadata)
        for other in (*(c.place for c in columns if c not in stored), *watermarks):
            raise _not_stored(other)
        return sql.CreateTable(name, stored, key, comment, partitioned_by, options, if_not_exists, place)

    def _parse_table_element(
        self,
        columns: list[DeclaredColumn | ComputedColumn],
        keys: list[ColumnList],
        watermarks: list[Place],
        likes: list[Like],
    ) -> None:
        place = self.place
        if self.at("PRIMARY", "KEY") or self.at("CONSTRAINT"):
            keys.append(self._parse_primary_key(_CREATE))
            self.accept("NOT", "ENFORCED")
        elif self.accept("WATERMARK", "FOR"):  # Only windows and joins as of an event time would read it.
            watermarks.append(place)
            self._parse_identifier()
            self.expect("AS", remedy="Write WATERMARK FOR column AS expression.")
            self._parse_expression(_CREATE)
        elif self.at("LIKE"):
            likes.append(self._parse_like())
        else:
            name = self._parse_identifier()
            if self.accept("AS"):
                start, expression = self.place, self._parse_expression(_CREATE)
                columns.append(ComputedColumn(name, expression, start, self._parse_comment()))
            else:
                columns.append(self._parse_column(name, place, _CREATE, keys))

    def _parse_like(self) -> Like:
        self.expect("LIKE", remedy=_LIKE)
        name, excluded = self._parse_table_name(), set[str]()
        bracketed = self.accept("(")
        while bracketed and not self.accept(")"):
            if self.spelling not in ("INCLUDING", "EXCLUDING", "OVERWRITING"):
                raise self.unexpected("INCLUDING, EXCLUDING or OVERWRITING", _LIKE)
            excludes = self.advance().text.upper() == "EXCLUDING"
            if self.spelling not in ("ALL", *_LIKE_PARTS):
                raise self.unexpected("a part of a table", _LIKE)
            part = self.advance().text.upper()
            (excluded.update if excludes else excluded.difference_update)(
                _LIKE_PARTS if part == "ALL" else [part]
            )
            self.accept(",")
        return Like(name, frozenset(excluded))

    def _parse_stored_column(self) -> DeclaredColumn:
        place, watermark = self.place, self.at("WATERMARK", "FOR")
        name = self._parse_identifier()
        if watermark or self.at("AS") or (column := self._parse_column(name, place, _ALTER)).metadata:
            raise _not_stored(place)
        return column

    def _parse_column(
        self, name: str, place: Place, remedy: str, keys: list[ColumnList] | None = None
    ) -> DeclaredColumn:
        """Where `keys` is given, the column may declare itself the key."""
        data_type, metadata = parse_type(self), ""
        not_null, comment = False, ""
        while True:
            if self.accept("NOT", "NULL"):
                not_null = True
            elif self.accept("METADATA"):
                metadata = self._parse_string("a metadata key", remedy) if self.accept("FROM") else name
                self.accept("VIRTUAL")
            elif self.at("COMMENT"):
                comment = self._parse_comment()
            elif keys is not None and self.accept("PRIMARY", "KEY"):
                self.accept("NOT", "ENFORCED")
                keys.append(ColumnList((name,), place))
            elif not self.accept("NULL"):
                break
        if not (self.at_end or self.spelling in (",", ")", ";")):
            raise self.unexpected("the end of the column", remedy)
        return DeclaredColumn(Column(name, data_type, comment), not_null, place, metadata)

    def _parse_alter_table(self, place: Place) -> sql.AlterTable:
        if_exists = self._parse_if("EXISTS", remedy=_ALTER)
        name = self._parse_table_name()
        change = self._parse_alteration()
        self._parse_end(_ALTER)
        return sql.AlterTable(name, change, if_exists, place)

    def _parse_alteration(self) -> sql.Alteration:
        if self.accept("SET"):
            return sql.SetProperties(self._parse_options())
        if self.accept("RENAME", "TO"):
            return sql.RenameTable(self._parse_table_name())
        if self.accept("RENAME"):
            self.accept("COLUMN")
            name = self._parse_identifier()
            self.expect("TO", remedy=_ALTER)
            return sql.RenameColumn(name, self._parse_identifier())
        if self.accept("ADD"):
            return sql.AddColumns(self._parse_altered_columns())
        if self.accept("MODIFY"):
            return sql.ModifyColumns(self._parse_altered_columns())
        raise self.unexpected("SET, RENAME, ADD or MODIFY", _ALTER)

    def _parse_altered_columns(self) -> tuple[DeclaredColumn, ...]:
        if self.at("PRIMARY", "KEY") or self.at("CONSTRAINT"):
            raise SyncError("A table's key cannot be changed.", "Create a new table.", self.place)
        self.accept("COLUMN")
        columns = self._parse_one_or_many(self._parse_stored_column, _ALTER)
        _check_names(columns, [])
        return columns

    def _parse_drop_table(self, place: Place) -> sql.DropTable:
        remedy = "Write DROP TABLE [IF EXISTS] name."
        if_exists = self._parse_if("EXISTS", remedy=remedy)
        name = self._parse_table_name()
        self._parse_end(remedy)
        return sql.DropTable(name, if_exists, place)


def _points_to_a_server(options: Sequence[Option]) -> bool:
    """The table of a catalog may name its connector too, but takes the server from the catalog."""
    given = {option.key: option.value.strip().lower() for option in options}
    of_catalog = given.get("connector") in (None, "hologres", "postgres", "postgresql", "jdbc")
    return not of_catalog or (
        "connector" in given and bool(given.keys() & {"url", "tablename", "table-name"})
    )


def _not_stored(place: Place) -> SyncError:
    cause = "A catalog's table cannot hold computed columns, metadata columns or watermarks."
    return SyncError(cause, "Leave it out.", place)


def _check_names(columns: Sequence[DeclaredColumn | ComputedColumn], lists: Sequence[ColumnList]) -> None:
    names: set[str] = set()
    for declared in columns:
        name = declared.column.name if isinstance(declared, DeclaredColumn) else declared.name
        if name in names:
            raise SyncError("There is already a column of this name.", "Rename one.", declared.place)
        names.add(name)
    for listed in lists:
        if not names.issuperset(listed.names) or len(set(listed.names)) < len(listed.names):
            raise SyncError(
                "This list names a column twice, or one that the table does not have.",
                "Check the names and their letter case.",
                listed.place,
            )
