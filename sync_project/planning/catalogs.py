"""Catalogs as they are declared, in a script or in the project's `catalogs` folder."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from sync_project.connectors.common.options import SECRET_KEYS
from sync_project.connectors.registry import CONNECTORS, Connector
from sync_project.frontends.description import CreateCatalog, Option
from sync_project.interfaces.plan import IdleOption
from sync_project.model.errors import Place, SyncError
from sync_project.planning.files import read_catalog, sql_files
from sync_project.planning.option_keys import check_references, unknown_option
from sync_project.planning.patterns import NamePattern
from sync_project.planning.secrets import variables_in
from sync_project.planning.suggestions import did_you_mean
from sync_project.planning.text_files import display_name
from sync_project.planning.translation import translate


@dataclass(frozen=True)
class CatalogDeclaration:
    """One CREATE CATALOG, with its secrets not yet looked up."""

    name: str
    type: str
    stored: bool
    place: Place
    entries: tuple[Option, ...] = field(repr=False)
    idle: tuple[IdleOption, ...] = ()

    @property
    def connector(self) -> Connector:
        return CONNECTORS[self.type]

    @property
    def options(self) -> Mapping[str, str]:
        """Returns every option but 'type', as written. This may include a literal password: see `is_secret`."""
        return {entry.key: entry.value for entry in self.entries}

    @property
    def has_logical_tables(self) -> bool:
        return bool(self.connector.source and self.connector.source.mirrors)

    def is_secret(self, key: str) -> bool:
        """Whether the option is a password, literal or not, or refers to a secret."""
        return key in SECRET_KEYS or bool(variables_in(self.options.get(key, "")))


def declare(statement: CreateCatalog, *, stored: bool) -> CatalogDeclaration:
    (name,) = statement.name.parts
    if not re.fullmatch(r"\w[\w-]*", name):
        raise SyncError(
            "A catalog's name may hold only letters, digits, underscores and hyphens.",
            "Choose another name.",
            statement.name.place,
        )
    kind = _catalog_type(statement)
    model = CONNECTORS[kind].options
    if (rule := model.catalog_name_rule) and not re.fullmatch(rule[0], name):
        raise SyncError(f"A {kind} catalog cannot have this name.", rule[1], statement.name.place)
    options = (option for option in statement.options if option.key != "type")
    return declaration(name, kind, options, statement.place, stored=stored)


def declaration(
    name: str, kind: str, options: Iterable[Option], place: Place, *, stored: bool = False
) -> CatalogDeclaration:
    model = CONNECTORS[kind].options
    known = model.fields_by_key().keys() - model.statement_keys
    idle: list[IdleOption] = []
    entries = translate(options, kind, idle=idle)
    for option in entries:
        if option.key not in known:
            raise unknown_option(option, known, kind)
        check_references(option, model)
    return CatalogDeclaration(name, kind, stored, place, entries, tuple(idle))


def _catalog_type(statement: CreateCatalog) -> str:
    remedy = f"Set 'type' to {' or '.join(map(repr, CONNECTORS))}."
    given = next((option for option in statement.options if option.key == "type"), None)
    if given is None:
        raise SyncError("The catalog has no 'type' option.", remedy, statement.place)
    kind = given.value.strip().lower()
    if kind not in CONNECTORS:
        named = f"The catalog type '{kind}'" if re.fullmatch(r"[a-z-]{1,20}", kind) else "This catalog type"
        raise SyncError(f"{named} is not supported.", remedy, given.place)
    return kind


def read_stored(path: Path, root: Path) -> CatalogDeclaration:
    statement = read_catalog(path, root)
    catalog = declare(statement, stored=True)
    if catalog.name.lower() != path.stem.lower():
        raise SyncError(
            f"The catalog `{catalog.name}` is in a file of another name.",
            f"Rename the file to {catalog.name}.sql, or the catalog to `{path.stem}`.",
            statement.name.place,
        )
    return catalog


class CatalogScope:
    """The catalogs that one script can name, in any letter case.

    A stored one is read when first named, so a broken file stops only the scripts that use it.
    """

    def __init__(self, root: Path) -> None:
        self._root = root
        self._known: dict[str, CatalogDeclaration] = {}

    @cached_property
    def _files(self) -> list[Path]:
        return sql_files(self._root / "catalogs")

    @property
    def stored_names(self) -> list[str]:
        return [path.stem for path in self._files]

    def stored_files(self, name: str) -> list[Path]:
        return [path for path in self._files if path.stem.lower() == name.lower()]

    def add(self, statement: CreateCatalog) -> None:
        catalog = declare(statement, stored=False)
        if statement.if_not_exists and self.find(catalog.name):
            return
        first = self._known.setdefault(catalog.name.lower(), catalog)
        if first is not catalog:
            raise SyncError(
                f"The script already has a catalog `{first.name}`, declared at {first.place}.",
                "Remove one of the two, or give them different names.",
                statement.name.place,
            )

    def find(self, name: str) -> CatalogDeclaration | None:
        key = name.lower()
        if key not in self._known and (paths := self.stored_files(name)):
            if len(paths) > 1:
                names = " and ".join(display_name(path, self._root) for path in paths)
                raise SyncError(f"{names} differ only in letter case.", "Rename or remove one.")
            self._known[key] = read_stored(paths[0], self._root)
        return self._known.get(key)

    def matching(self, pattern: NamePattern, place: Place) -> list[CatalogDeclaration]:
        """Returns the source catalogs whose names match, sorted by name."""
        names = sorted({*(path.stem.lower() for path in self._files), *self._known})
        found = [self.get(name, place) for name in names if pattern.matches(name)]
        if sources := [catalog for catalog in found if catalog.has_logical_tables]:
            return sources
        remedy = f"{pattern.near(names)} A pattern must match the whole name.".lstrip()
        raise pattern.fault or SyncError(f"No source catalog matches `{pattern.text}`.", remedy, place)

    def get(self, name: str, place: Place) -> CatalogDeclaration:
        if catalog := self.find(name):
            return catalog
        names = [*(path.stem for path in self._files), *(known.name for known in self._known.values())]
        remedy = f"Declare it with CREATE CATALOG above this statement, or in catalogs/{name}.sql."
        raise SyncError(
            f"There is no catalog `{name}`.", f"{did_you_mean(name, names)} {remedy}".lstrip(), place
        )
