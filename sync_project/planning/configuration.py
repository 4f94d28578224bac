"""Layers options over a catalog's own, fills in secrets and checks the values."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import ValidationError

from sync_project.connectors.common.options import SECRET_KEYS, CatalogOptions
from sync_project.connectors.common.ssh import bastion_contradiction
from sync_project.frontends.description import Option
from sync_project.model.errors import SyncError
from sync_project.planning.catalogs import CatalogDeclaration
from sync_project.planning.option_keys import check_references, unknown_option
from sync_project.planning.secrets import Secrets, masked, variables_in

if TYPE_CHECKING:
    from sync_project.interfaces.catalog import Catalog


@dataclass(frozen=True)
class Configuration:
    """One side of one statement. `written` holds the option that won for each key, secrets unresolved."""

    catalog: CatalogDeclaration
    options: CatalogOptions
    written: Mapping[str, Option] = field(repr=False)
    secrets: frozenset[str] = field(repr=False)

    def browse(self) -> "Catalog":
        return self.catalog.connector.browse(self.catalog.name, self.options, self.secrets)

    def public_value(self, key: str) -> str:
        """Returns the option's value in a normal form that reveals no secret."""
        value = self.options.value_of(key)
        written = self.written[key].value if key in self.written else ""
        if key in SECRET_KEYS:
            return " ".join(variables_in(written))
        # A path as written stays the same when the project folder moves.
        return masked(written) if variables_in(written) or isinstance(value, Path) else str(value)


class Configurer:
    def __init__(self, root: Path, overrides: Mapping[str, Mapping[str, str]]) -> None:
        self._root = root
        self._secrets = Secrets(root)
        self._overrides = {name.lower(): values for name, values in overrides.items()}

    def configure(self, catalog: CatalogDeclaration, layers: Iterable[Option]) -> Configuration:
        """Later options win over earlier ones, and all of them over the catalog's."""
        model = catalog.connector.options
        written = {option.key: option for option in catalog.entries}
        given = dict(written)
        for option in self._overrides_of(catalog):
            given[option.key] = option
            # An override only supplies a secret's value, so the reference to the secret is kept.
            if option.key not in written or not catalog.is_secret(option.key):
                written[option.key] = option
        for option in layers:
            check_references(option, model)
            given[option.key] = written[option.key] = option

        values, secrets = {}, set()
        for key, option in given.items():
            value = self._secrets.fill_in(option.value, option.place)
            values[key] = value if key in SECRET_KEYS else value.strip()
            if key in SECRET_KEYS or variables_in(written[key].value):
                secrets.add(values[key])
            secrets.update(self._secrets.lookup(name, option.place) for name in variables_in(option.value))
        try:
            options = model.model_validate(values, context={"root": self._root})
        except ValidationError as error:
            problems = _problems(error)
        else:
            if contradiction := options.contradiction() or bastion_contradiction(options, written):
                raise invalid_value(written[contradiction[0]], contradiction[1])
            check_table_options(options, catalog.entries)
            return Configuration(catalog, options, written, frozenset(secrets - {""}))
        # Raised out here so that pydantic's error, which holds the values, is not chained to it.
        for key, remedy in problems.items():
            if key in written:
                raise invalid_value(written[key], remedy)
        cause = f"The catalog `{catalog.name}` lacks {' and '.join(map(repr, problems))}."
        raise SyncError(cause, "Add what is missing to its options.", catalog.place)

    def _overrides_of(self, catalog: CatalogDeclaration) -> Iterable[Option]:
        model = catalog.connector.options
        places = {entry.key: entry.place for entry in catalog.entries}
        for key, value in self._overrides.get(catalog.name.lower(), {}).items():
            option = Option(key.lower(), value, places.get(key.lower(), catalog.place))
            if option.key in model.fields_by_key():
                yield option
            elif (option.key, value.lower()) != ("type", catalog.type):
                raise unknown_option(option, model.fields_by_key())


def check_value(option: Option, model: type[CatalogOptions]) -> None:
    """Checks one option alone, as far as that can be done without its secret."""
    check_references(option, model)
    if variables_in(option.value):
        return
    try:
        model.model_validate({option.key: option.value.strip()})
    except ValidationError as error:
        if remedy := _problems(error).get(option.key):
            raise invalid_value(option, remedy) from None


def check_table_options(options: CatalogOptions, given: Sequence[Option]) -> None:
    if refused := options.check_table_options([option.key for option in given]):
        place = next(option.place for option in given if option.key == refused[0])
        raise SyncError(f"The option '{refused[0]}' cannot be given here.", refused[1], place)


def invalid_value(option: Option, remedy: str) -> SyncError:
    variables = " and ".join(variables_in(option.value))
    origin = f", which comes from {variables}," if variables else ""
    return SyncError(f"The value of '{option.key}'{origin} is not valid.", remedy, option.place)


def _problems(error: ValidationError) -> dict[str, str]:
    return {
        str(problem["loc"][0]): problem["msg"].removeprefix("Value error, ") for problem in error.errors()
    }
