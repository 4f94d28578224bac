"""The grammar of CREATE TABLE with columns, ALTER TABLE and DROP TABLE."""

from collections.abc import Sequence

from sync_project.frontends.description import ColumnList, Name
from sync_project.frontends.sql import statements as sql
from sync_project.frontends.sql.clauses import ClauseParser
from sync_project.frontends.sql.types import parse_type
from sync_project.model.errors import Place, SyncError
from sync_project.model.schema import Column

_CREATE = (
    "Write CREATE TABLE [IF NOT EXISTS] name (column type [NOT NULL] [COMMENT '...'], ... "
    "[, PRIMARY KEY (column, ...) NOT ENFORCED]) [COMMENT '...'] [PARTITIONED BY (column, ...)] [WITH (...)]."
)
_ALTER = (
    "Write ALTER TABLE name and then SET ('key' = 'value', ...), RENAME TO name, RENAME column TO name, "
    "ADD column type [COMMENT '...'] or MODIFY column type COMMENT '...'."
)


class TableDdlParser(ClauseParser):
    def _parse_table_definition(self, name: Name, if_not_exists: bool, place: Place) -> sql.CreateTable:
        columns: list[sql.DeclaredColumn] = []
        keys: list[ColumnList] = []
        self.expect("(", remedy=_CREATE)
        while not columns or self.accept(","):
            if self.at("PRIMARY", "KEY") or self.at("CONSTRAINT"):
                keys.append(self._parse_primary_key(_CREATE))
                self.accept("NOT", "ENFORCED")
            else:
                columns.append(self._parse_column(_CREATE, keys))
        self.expect(")", remedy=_CREATE)
        comment = self._parse_comment()
        partitioned_by = self._parse_partitioning()
        options = self._parse_options() if self.accept("WITH") else ()
        if self.at("AS"):
            raise SyncError(
                "A table that is filled from another takes its columns from there.",
                "Leave out the list of columns, or create the table first with `sync-project sql`.",
                self.place,
            )
        self._parse_end(_CREATE)
        if len(keys) > 1:
            raise SyncError("The table has two primary keys.", "List all key columns in one.", keys[1].place)
        key = keys[0] if keys else None
        _check_names(columns, [names for names in (key, partitioned_by) if names])
        return sql.CreateTable(
            name, tuple(columns), key, comment, partitioned_by, options, if_not_exists, place
        )

    def _parse_column(self, remedy: str, keys: list[ColumnList] | None = None) -> sql.DeclaredColumn:
        """Where `keys` is given, the column may declare itself the key."""
        place = self.place
        watermark = self.at("WATERMARK", "FOR")
        name = self._parse_identifier()
        data_type = None if watermark or self.at("AS") else parse_type(self)
        if data_type is None or self.at("METADATA"):
            cause = "A catalog's table cannot hold computed columns, metadata columns or watermarks."
            raise SyncError(cause, "Leave it out.", place)
        not_null, comment = False, ""
        while True:
            if self.accept("NOT", "NULL"):
                not_null = True
            elif self.at("COMMENT"):
                comment = self._parse_comment()
            elif keys is not None and self.accept("PRIMARY", "KEY"):
                self.accept("NOT", "ENFORCED")
                keys.append(ColumnList((name,), place))
            elif not self.accept("NULL"):
                break
        if not (self.at_end or self.spelling in (",", ")", ";")):
            raise self.unexpected("the end of the column", remedy)
        return sql.DeclaredColumn(Column(name, data_type, comment), not_null, place)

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

    def _parse_altered_columns(self) -> tuple[sql.DeclaredColumn, ...]:
        if self.at("PRIMARY", "KEY") or self.at("CONSTRAINT"):
            raise SyncError("A table's key cannot be changed.", "Create a new table.", self.place)
        self.accept("COLUMN")
        columns = self._parse_one_or_many(lambda: self._parse_column(_ALTER), _ALTER)
        _check_names(columns, [])
        return columns

    def _parse_drop_table(self, place: Place) -> sql.DropTable:
        remedy = "Write DROP TABLE [IF EXISTS] name."
        if_exists = self._parse_if("EXISTS", remedy=remedy)
        name = self._parse_table_name()
        self._parse_end(remedy)
        return sql.DropTable(name, if_exists, place)


def _check_names(columns: Sequence[sql.DeclaredColumn], lists: Sequence[ColumnList]) -> None:
    names: set[str] = set()
    for declared in columns:
        if declared.column.name in names:
            raise SyncError("There is already a column of this name.", "Rename one.", declared.place)
        names.add(declared.column.name)
    for listed in lists:
        if not names.issuperset(listed.names) or len(set(listed.names)) < len(listed.names):
            raise SyncError(
                "This list names a column twice, or one that the table does not have.",
                "Check the names and their letter case.",
                listed.place,
            )
