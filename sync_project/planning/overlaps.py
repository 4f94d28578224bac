"""Finds statements that write to the same target table."""

from collections.abc import Sequence

from sync_project.model.errors import SyncError
from sync_project.planning.routes import DatabaseRoute, TableRoute, written_twice
from sync_project.planning.table_rules import Naming

MAX_CDAS_PER_SCHEMA = 100  # Each CDAS is compared with all the others.


def check_overlaps(routes: Sequence[TableRoute | DatabaseRoute]) -> None:
    """Checks routes that write to one schema. Overlaps that depend on the source's tables are checked later."""
    tables: dict[str, TableRoute] = {}
    for route in routes:
        if isinstance(route, TableRoute) and tables.setdefault(route.target_name, route) is not route:
            first = tables[route.target_name]
            if first.settings.shares_table and route.settings.shares_table:
                continue
            raise written_twice(
                f"the table `{route.namespace}.{route.target_name}`", first.place, route.place
            )
    databases = [route for route in routes if isinstance(route, DatabaseRoute)]
    if len(databases) > MAX_CDAS_PER_SCHEMA:
        raise SyncError(
            f"More databases go into one schema than the limit of {MAX_CDAS_PER_SCHEMA}.",
            "Give them schemas of their own with 'schemaname'.",
            databases[MAX_CDAS_PER_SCHEMA].place,
        )
    for index, route in enumerate(databases):
        renames = route.naming != Naming()
        route.rivals.extend(table for name, table in tables.items() if renames or route.selects(name))
        route.rivals.extend(databases[:index])
        for rival in route.rivals:
            if route.reads_the_same(rival):
                _check_same_source(route, rival)


def _check_same_source(route: DatabaseRoute, rival: TableRoute | DatabaseRoute) -> None:
    if isinstance(rival, TableRoute):
        name, database = rival.name.text, route.origins[0].database.text
        if route.selects(name) and route.naming.table(name, database) == rival.target_name:
            raise written_twice(
                f"the table `{rival.namespace}.{rival.target_name}`", route.place, rival.place
            )
    elif route.naming == rival.naming and not any(
        r.including.patterns or r.excluding.patterns for r in (route, rival)
    ):
        raise written_twice(f"every table of `{route.origins[0].database.text}`", route.place, rival.place)
