"""Finds the generated columns whose values do not follow from the rest of their row alone."""

from collections.abc import Callable

from sync_project.connectors.mysql.definition import ColumnDefinition, TableDefinition

# These read the session's time zone, its locale or another of its settings, or differ from call to call.
_SESSION_FUNCTIONS = frozenset(
    """UNIX_TIMESTAMP FROM_UNIXTIME NOW SYSDATE CURDATE CURTIME CURRENT_DATE CURRENT_TIME CURRENT_TIMESTAMP
    LOCALTIME LOCALTIMESTAMP UTC_DATE UTC_TIME UTC_TIMESTAMP DAYNAME MONTHNAME DATE_FORMAT TO_CHAR WEEK
    AES_ENCRYPT AES_DECRYPT ENCRYPT RAND RANDOM_BYTES UUID UUID_SHORT SYS_GUID USER CURRENT_USER CURRENT_ROLE
    SESSION_USER SYSTEM_USER DATABASE SCHEMA CONNECTION_ID VERSION DEFAULT @""".split()  # noqa: SIM905
)


def recomputed_columns(definition: TableDefinition, pads_chars: bool = False) -> list[str]:
    """The STORED columns that may get other values when another session copies the table."""

    def varies(column: ColumnDefinition) -> bool:
        divides = "/" in column.expression  # div_precision_increment sets the digits of the result.
        return _reads_session(column) or divides or (pads_chars and column.type == "char")

    stored = [column for column in definition.columns if column.generated and column.stored is not False]
    return [column.name for column in stored if _depends_on(definition, column, varies)]


def misreported_columns(definition: TableDefinition) -> list[str]:
    """The VIRTUAL columns for which the binlog may hold another value than SELECT returns.

    The log has what the writer's session computed, and MariaDB computes it before AUTO_INCREMENT gives an id.
    """

    def varies(column: ColumnDefinition) -> bool:
        return _reads_session(column) or column.auto_increment

    virtual = [column for column in definition.columns if column.generated and not column.stored]
    return [column.name for column in virtual if _depends_on(definition, column, varies)]


def _reads_session(column: ColumnDefinition) -> bool:
    return column.type == "timestamp" or not _SESSION_FUNCTIONS.isdisjoint(column.expression)


def _depends_on(
    definition: TableDefinition, column: ColumnDefinition, varies: Callable[[ColumnDefinition], bool]
) -> bool:
    """Whether the column varies, or one that it is computed from."""
    waiting, seen = [column], {column}
    while waiting:
        if varies(current := waiting.pop()):
            return True
        inputs = set(map(definition.find, current.column.inputs))
        waiting += [found for found in inputs if found and found not in seen]
        seen.update(waiting)
    return False
