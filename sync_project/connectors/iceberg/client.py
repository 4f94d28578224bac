"""pyiceberg's catalog, with its errors sorted into ours."""

import os
import sqlite3
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cached_property
from pathlib import Path

import pyarrow as pa
from pyiceberg import exceptions
from pyiceberg.catalog import Catalog, load_catalog
from pyiceberg.table import Table
from sqlalchemy.exc import OperationalError

from sync_project.connectors.common.masking import masked
from sync_project.connectors.iceberg.options import STATE_NAMESPACE, IcebergOptions
from sync_project.model import errors
from sync_project.model.schema import TableName

# What the clients of catalogs and stores raise has no common base.
_CLIENTS = ("pyiceberg", "sqlalchemy", "requests", "botocore", "thrift", "google", "azure")
_REFUSALS = exceptions.UnauthorizedError, exceptions.ForbiddenError, exceptions.OAuthError


class Client:
    def __init__(self, name: str, options: IcebergOptions, secrets: Collection[str]) -> None:
        self.name, self.options, self.secrets = name, options, secrets
        self.place = f"the Iceberg catalog {name}"

    @cached_property
    def catalog(self) -> Catalog:
        name = self.name
        if file := self.options.catalog_file:
            os.makedirs(file.parent, exist_ok=True)
            name = self._name_in(file)
        try:
            try:
                return load_catalog(name, **self.options.properties())
            except OperationalError:  # another process has made the catalog's tables at the same moment
                return load_catalog(name, **self.options.properties())
        except (ValueError, ImportError, exceptions.NotInstalledError) as error:
            raise errors.SyncError(self._cause(error), "See docs/iceberg.md.") from None

    def exists(self) -> bool:
        """Looking must not make a local catalog."""
        return self.options.catalog_file is None or self.options.catalog_file.exists()

    def load(self, name: TableName, *, drops_lost: bool = False) -> Table | None:
        """A table whose metadata file is lost counts as gone, unless it holds the state."""
        identifier = name.namespace, name.name
        with suppress(exceptions.NoSuchTableError, exceptions.NoSuchNamespaceError):
            for _ in range(2 if self.exists() else 0):  # A new commit may have deleted the file just now.
                try:
                    return self.catalog.load_table(identifier)
                except FileNotFoundError:
                    if name.namespace == STATE_NAMESPACE:
                        raise
            if drops_lost:
                self.catalog.drop_table(identifier)
        return None

    def create_namespace(self, name: str) -> None:
        if not self.catalog.namespace_exists((name,)):
            self.catalog.create_namespace_if_not_exists((name,))

    def close(self) -> None:
        if catalog := self.__dict__.pop("catalog", None):
            catalog.close()

    @contextmanager
    def translating(self) -> Iterator[None]:
        try:
            yield
        except _REFUSALS as error:
            raise errors.SyncError(self._cause(error), "Check the catalog's credentials.") from None
        except pa.ArrowInvalid as error:
            raise errors.TableError(self._cause(error)) from None
        except Exception as error:
            if not (isinstance(error, OSError) or type(error).__module__.startswith(_CLIENTS)):
                raise
            if "No space left" in str(error):
                raise errors.DiskFullError(self._cause(error), "Make room on its disk.") from None
            raise errors.TargetUnavailableError(self._cause(error)) from None

    def _name_in(self, file: Path) -> str:
        """A local catalog keeps the name that it was made with, and its tables list their files by whole paths."""
        query = "SELECT catalog_name, metadata_location FROM iceberg_tables WHERE table_namespace = ?"
        found = []
        with suppress(sqlite3.OperationalError), closing(sqlite3.connect(file, timeout=60)) as connection:
            found = connection.execute(query, [STATE_NAMESPACE]).fetchall()  # A new file has no tables.
        for _, location in found:
            if not location.startswith(f"file://{file.parent}/"):
                made_in = location.removeprefix("file://").rpartition(f"/{STATE_NAMESPACE}")[0]
                raise errors.SyncError(
                    f"The tables in {file.parent} were made in {made_in}, and Iceberg tables cannot be moved.",
                    "Give that folder as 'warehouse', or delete this one to have the tables copied anew.",
                )
        names = {name for name, _ in found}
        return self.name if self.name in names else min(names, default=self.name)

    def _cause(self, error: Exception) -> str:
        detail = masked(str(error), self.secrets).partition("\n")[0].rstrip(".")
        return f"Cannot use {self.place}: {detail}."
