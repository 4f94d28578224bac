"""Publishes an INSERT's copy into a table that others may write too, in steps that may break off anywhere.

The task's table of keys changes only with its state. Until then a table of claims, which outlives a crash, has
every key that may be the task's.
"""

from dataclasses import replace

from sync_project.connectors.hologres.client import HologresSession
from sync_project.connectors.hologres.sink.table import Selection, Table
from sync_project.connectors.hologres.storage import conversion_sql, stored_destination, stored_name
from sync_project.connectors.postgres import tables
from sync_project.connectors.postgres.names import (
    column_sql,
    columns_sql,
    destination_sql,
    equal_sql,
    stage_sql,
    suffixed,
)
from sync_project.connectors.postgres.sink.publishing import check_unique
from sync_project.connectors.postgres.sink.row_statements import matches_sql
from sync_project.connectors.postgres.types import type_sql
from sync_project.model.destination import Deletes, Destination
from sync_project.model.settings import Mutation

_CLAIMED_BY = "_sync_generation"


class MergeInsert:
    def __init__(self, session: HologresSession, stage: Destination, into: Destination) -> None:
        self._session = session
        self._types = {stored_name(column.name): column.type for column in into.layout.columns}
        self._stage, self._into = stored_destination(stage), stored_destination(into)
        self._table = Table(session, self._into)
        self._key = self._into.schema.key
        self._staged = f"{destination_sql(stage)} s"
        self._key_sql = ", ".join(f"{column_sql(name)} {self._table.types[name]}" for name in self._key)
        self.claims = stage_sql(suffixed(f"claims_{into.task}", self._key_sql))

    def run(self, keys: Destination, old_keys: Destination | None) -> None:
        session, table, into, key = self._session, self._table, self._into, self._key
        if key in keys.schema.lookups:  # The table's own types may make different texts equal.
            check_unique(session, self._stage, into, self._values(self._stage, key).values())
        self._gather_claims(old_keys)
        values = self._values(self._stage, into.schema.names)
        same = matches_sql({name: values[name] for name in key})
        claimed = f"EXISTS (SELECT 1 FROM {self.claims} k WHERE {equal_sql(key, 'k', 't')})"
        absent = f"NOT EXISTS (SELECT 1 FROM {self._staged} WHERE {same})"
        if into.mutation is Mutation.IGNORE:  # rows that others wrote stay theirs
            session.execute(f"DELETE FROM {self._staged} USING {table.sql} t WHERE {same} AND NOT {claimed}")
        if into.deletes is not Deletes.IGNORE:
            table.remove(into, Selection(f"{claimed} AND {absent}"))
        session.execute(f"DELETE FROM {self.claims} t WHERE {absent}")
        self._claim(self._stage, keys.snapshot_id)
        overwritten = {Mutation.UPDATE: values, Mutation.REPLACE: table.types, Mutation.IGNORE: {}}
        table.fill(values, self._staged, "true", overwritten[into.mutation])
        self._note_keys(stored_destination(keys))

    def _gather_claims(self, old_keys: Destination | None) -> None:
        session = self._session
        if session.value("SELECT to_regclass($1) IS NULL", [self.claims]):
            columns = f"{self._key_sql}, {_CLAIMED_BY} text, PRIMARY KEY ({columns_sql(self._key)})"
            session.define([f"CREATE TABLE {self.claims} ({columns})"])
        if old_keys:
            # Claims that became the task's keys are out of date.
            session.execute(f"DELETE FROM {self.claims} WHERE {_CLAIMED_BY} = $1", [old_keys.snapshot_id])
            old = stored_destination(old_keys)
            if set(self._key) <= set(old.schema.names):
                self._claim(old, "")

    def _claim(self, source: Destination, snapshot_id: str) -> None:
        key, values = columns_sql(self._key), ", ".join(self._values(source, self._key).values())
        self._session.execute(
            f"""INSERT INTO {self.claims} SELECT DISTINCT {values}, $1::text FROM {destination_sql(source)} s
                ON CONFLICT ({key}) DO UPDATE SET {_CLAIMED_BY} = excluded.{_CLAIMED_BY}""",
            [snapshot_id],
        )

    def _values(self, source: Destination, names: list[str] | tuple[str, ...]) -> dict[str, str]:
        """Columns of `s` in the table's own types."""
        return {
            name: conversion_sql(
                f"s.{column_sql(name)}",
                type_sql(source.layout.column(name).type),
                self._types[name],
                self._table.types[name],
            )
            for name in names
        }

    def _note_keys(self, keys: Destination) -> None:
        noted, columns = destination_sql(keys), columns_sql(keys.schema.names)
        native = {name: self._table.types[name] for name in self._key}
        creation = tables.create_sql(
            noted, replace(keys.layout, partitioned_by=()), keyed=True, native=native
        )
        values = {name: column_sql(name) for name in keys.schema.names} | self._values(self._stage, self._key)
        self._session.define([f"DROP TABLE IF EXISTS {noted}", creation])
        self._session.execute(
            f"INSERT INTO {noted} ({columns}) SELECT {', '.join(values.values())} FROM {self._staged}"
        )
