"""pyiceberg's catalog, with its errors sorted into ours."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

import pyarrow as pa
from pyiceberg import exceptions
from pyiceberg.catalog import Catalog, load_catalog
from pyiceberg.table import Table
from sqlalchemy.exc import OperationalError

from sync_project.connectors.common.masking import masked
from sync_project.connectors.iceberg.options import IcebergOptions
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
        if file := self.options.catalog_file:
            os.makedirs(file.parent, exist_ok=True)
        try:
            try:
                return load_catalog(self.name, **self.options.properties())
            except OperationalError:  # another process has made the catalog's tables at the same moment
                return load_catalog(self.name, **self.options.properties())
        except (ValueError, ImportError, exceptions.NotInstalledError) as error:
            raise errors.SyncError(self._cause(error), "See docs/iceberg.md.") from None

    def exists(self) -> bool:
        """Looking must not make a local catalog."""
        return self.options.catalog_file is None or self.options.catalog_file.exists()

    def load(self, name: TableName) -> Table | None:
        if self.exists():
            with suppress(exceptions.NoSuchTableError, exceptions.NoSuchNamespaceError):
                return self.catalog.load_table((name.namespace, name.name))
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

    def _cause(self, error: Exception) -> str:
        detail = masked(str(error), self.secrets).partition("\n")[0].rstrip(".")
        return f"Cannot use {self.place}: {detail}."
