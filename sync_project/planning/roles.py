"""The roles that a catalog can have in a statement."""

from enum import Enum

from sync_project.connectors.common.options import METADATA_COLUMNS
from sync_project.connectors.registry import CONNECTORS, Connector
from sync_project.model.errors import Place, SyncError
from sync_project.planning.catalogs import CatalogDeclaration


class Role(Enum):
    ORIGINAL = "the source of a CTAS or CDAS"
    MIRROR = "the target of a CTAS or CDAS"
    SOURCE = "the source of an INSERT"
    RESULT = "the target of an INSERT"
    DIMENSION = "the dimension of a lookup join"

    def suits(self, connector: Connector) -> bool:
        source, target = connector.source, connector.target
        return {
            Role.ORIGINAL: bool(source and source.mirrors),
            Role.MIRROR: bool(target and target.capabilities.makes_tables),
            Role.SOURCE: source is not None,
            Role.RESULT: bool(target and target.capabilities.shares_tables),
            Role.DIMENSION: True,
        }[self]

    def require(self, catalog: CatalogDeclaration, place: Place) -> None:
        if self not in (Role.ORIGINAL, Role.SOURCE) and METADATA_COLUMNS in catalog.options:
            raise SyncError(
                f"The catalog `{catalog.name}` has '{METADATA_COLUMNS}', so its tables can only be sources.",
                "Go through a catalog without that option.",
                place,
            )
        if self.suits(catalog.connector):
            return
        able = " or ".join(kind for kind, connector in CONNECTORS.items() if self.suits(connector))
        remedy = f"Name a {able} catalog in front of the database."
        if self in (Role.ORIGINAL, Role.MIRROR):
            remedy += " The target comes before AS, the source after it."
            if (Role.SOURCE if self is Role.ORIGINAL else Role.RESULT).suits(catalog.connector):
                remedy += " With this catalog, use INSERT INTO ... SELECT."
        raise SyncError(f"The {catalog.type} catalog `{catalog.name}` cannot be {self.value}.", remedy, place)
