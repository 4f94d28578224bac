"""The answer to a query in the server's own SQL, as a DataFrame."""

from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from typing import Any

import pandas as pd
import pyarrow as pa
import sqlalchemy
from sqlalchemy.engine.default import DefaultDialect

from sync_project.connectors.duckdb.client import Session
from sync_project.connectors.duckdb.options import DuckDbOptions
from sync_project.connectors.sqlalchemy_engines import create_engine
from sync_project.console.connection import Connection
from sync_project.model.errors import SyncError


def engine_of(connection: Connection, database: str | None) -> sqlalchemy.Engine:
    catalog, secrets = connection.catalog.name, connection.configuration.secrets
    return create_engine(catalog, connection.options, database or connection.default_database, secrets)


def query_frame(
    connection: Connection, query: str, parameters: Mapping[str, Any], database: str | None
) -> pd.DataFrame:
    catalog, statement = connection.catalog.name, sqlalchemy.text(query)
    try:
        if isinstance(options := connection.options, DuckDbOptions):
            session = Session(catalog, options, connection.configuration.secrets)
            session.exists(database)
            return _duckdb_frame(session, statement, parameters)
        with (
            engine_of(connection, database).connect() as link,
            closing(link.execute(statement, parameters)) as result,
        ):
            names, rows = list(result.keys()), result.all()
    except sqlalchemy.exc.SQLAlchemyError as error:
        detail = str(getattr(error, "orig", error)).partition("\n")[0]
        raise SyncError(f"The query on catalog `{catalog}` failed: {detail}") from error
    frame = pd.DataFrame({index: _column([row[index] for row in rows]) for index in range(len(names))})
    return frame.set_axis(names, axis="columns")


def _duckdb_frame(
    session: Session, statement: sqlalchemy.TextClause, parameters: Mapping[str, Any]
) -> pd.DataFrame:
    compiled = statement.compile(dialect=DefaultDialect(paramstyle="qmark"))
    bound = compiled.construct_params(parameters)
    with session.holding() as cursor:
        cursor.execute("BEGIN READ ONLY")
        answer = cursor.sql(compiled.string, params=[bound[name] for name in compiled.positiontup or ()])
        if answer is None:
            raise SyncError("The statement returns no rows.", "Give a query.")
        return answer.to_arrow_table().to_pandas(types_mapper=pd.ArrowDtype)


def _column(values: Sequence[Any]) -> pd.Series:
    """pandas.read_sql would make floats of decimals. What Arrow would change or refuse stays a Python object."""
    if not any(isinstance(value, dict | list) for value in values):
        with suppress(pa.ArrowException, OverflowError, TypeError):
            return pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values)))
    return pd.Series(values, dtype=object)
