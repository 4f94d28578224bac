"""The tables that a SELECT names, in the words of other statements."""

from typing import TYPE_CHECKING

from sync_project.frontends.sql.parser import parse_hint
from sync_project.frontends.sql.statements import Name, Option
from sync_project.model.errors import SyncError

if TYPE_CHECKING:
    from sync_project.query import TableReference


def name_of(reference: "TableReference") -> Name:
    if len(reference.parts) > 3:
        remedy = "Write catalog.database.table, or with a schema, catalog.database.`schema.table`."
        raise SyncError("This name has too many parts.", remedy, reference.place)
    return Name(tuple(reference.parts), reference.place)


def hints_of(reference: "TableReference") -> tuple[Option, ...]:
    return parse_hint(*reference.hint) if reference.hint else ()
