"""Table mappings for tests that need only their names."""

from sync_project.interfaces.plan import SourceEndpoint, TableMapping, TargetEndpoint
from sync_project.model.errors import Place
from sync_project.model.schema import TableName
from sync_project.model.settings import MappingSettings


def mapping(source, target, *, sharded=False):
    table = TableName(*source.split("."))
    return TableMapping(
        SourceEndpoint("source", "src", None),
        table,
        TargetEndpoint("target", "dst", "dw", "public", None),
        TableName(*target.split(".")),
        MappingSettings(),
        Place("shop.sql", 1, 1),
        (("_db_name", table.namespace), ("_table_name", table.name)) if sharded else (),
    )
