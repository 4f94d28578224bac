"""Reads the SQL of MySQL and MariaDB, without I/O. What is not understood exactly is reported as such."""

from sync_project.connectors.mysql.ddl.create_table import parse_create_table, parse_members
from sync_project.connectors.mysql.ddl.dialect import Dialect
from sync_project.connectors.mysql.ddl.errors import NotReplayableError
from sync_project.connectors.mysql.ddl.replay import Altered, apply_alter
from sync_project.connectors.mysql.ddl.statement_parser import parse_statement
from sync_project.connectors.mysql.ddl.statements import (
    AlterTable,
    CreateTable,
    DropDatabase,
    DropTables,
    Harmless,
    Optimize,
    RenameTables,
    Rewrite,
    Rollback,
    RollbackTo,
    Savepoint,
    Statement,
    Truncate,
    Unknown,
    Write,
    Xa,
)

__all__ = [
    "AlterTable",
    "Altered",
    "CreateTable",
    "Dialect",
    "DropDatabase",
    "DropTables",
    "Harmless",
    "NotReplayableError",
    "Optimize",
    "RenameTables",
    "Rewrite",
    "Rollback",
    "RollbackTo",
    "Savepoint",
    "Statement",
    "Truncate",
    "Unknown",
    "Write",
    "Xa",
    "apply_alter",
    "parse_create_table",
    "parse_members",
    "parse_statement",
]
