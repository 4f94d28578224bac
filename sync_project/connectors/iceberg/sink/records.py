"""Records, as entries of the state."""

import json
import secrets
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from sync_project.connectors.iceberg.sink import originals
from sync_project.connectors.iceberg.sink.session import Session
from sync_project.connectors.iceberg.sink.state import State
from sync_project.interfaces.records import ALTERED_VALUES, RecordKind


class IcebergRecords:
    def __init__(self, session: Session, drop_stage: Callable[[str], None]) -> None:
        self._session, self._drop_stage = session, drop_stage

    def read(self, kind: RecordKind, fields: Sequence[str], **where: Collection[object]) -> list[Any]:
        def value(record: Mapping[str, Any], name: str) -> object:
            return datetime.fromtimestamp(record[name], UTC) if name == kind.time_field else record.get(name)

        found = _matching(self._session.state, kind, where).values()
        return [tuple(value(record, name) for name in fields) for record in found]

    def count(self, kind: RecordKind, **where: Collection[object]) -> int:
        if kind is ALTERED_VALUES:
            return sum(originals.count(self._session, str(id)) for id in where["generation"])
        return len(_matching(self._session.state, kind, where))

    def write(self, kind: RecordKind, records: Sequence[Mapping[str, object]]) -> None:
        stamp = {kind.time_field: time.time()} if kind.time_field else {}
        keyed = {key_of(kind, record): dict(record) for record in records}

        def edit(state: State) -> None:
            stored = state[kind.name]
            for key, record in keyed.items():
                if key in stored or record.keys() >= set(kind.fields):
                    stored[key] = stamp | stored.get(key, {}) | record

        if keyed:
            self._session.edit(edit)

    def delete(self, kind: RecordKind, days_old: int = 0, **where: Collection[object]) -> None:
        before, where = time.time() - days_old * 86_400, {name: set(each) for name, each in where.items()}

        def edit(state: State) -> None:
            for key, record in _matching(state, kind, where).items():
                if not days_old or record[kind.time_field] < before:
                    del state[kind.name][key]

        if kind is ALTERED_VALUES:
            for id in where["generation"]:
                self._drop_stage(f"{originals.PREFIX}{id}")
        elif all(where.values()):
            self._session.edit(edit)


def key_of(kind: RecordKind, record: Mapping[str, object]) -> str:
    return json.dumps([record[name] for name in kind.key]) if kind.key else secrets.token_hex(8)


def _matching(state: State, kind: RecordKind, where: Mapping[str, Collection[object]]) -> dict[str, Any]:
    wanted = [(name, set(values)) for name, values in where.items()]
    records = state[kind.name].items()
    return {key: each for key, each in records if all(each.get(name) in values for name, values in wanted)}
