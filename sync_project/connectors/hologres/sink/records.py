"""Updates the records in `_sync` in forms that Fixed Plan takes, since any other locks out all other syncs."""

from collections.abc import Mapping, Sequence

from sync_project.connectors.postgres.sink.state_schema import PostgresRecords
from sync_project.interfaces.records import TASKS, RecordKind


class HologresRecords(PostgresRecords):
    def write(self, kind: RecordKind, records: Sequence[Mapping[str, object]]) -> None:
        """A batch changes the counters of many tasks. Only we write those, so one upsert can replace them all."""
        names = (*kind.key, *kind.fields)
        if kind is TASKS and len(records) > 2 and len(records[0]) < len(names):
            changes = {record["id"]: record for record in records}
            stored = self.read(kind, names, id=changes)
            records = [{**dict(zip(names, row, strict=True)), **changes[row[0]]} for row in stored]
        super().write(kind, records)

    def _update(
        self, table: str, key: Sequence[str], fields: Sequence[str], records: Sequence[Mapping[str, object]]
    ) -> None:
        assignments = ", ".join(f"{name} = ?" for name in fields)
        statement = f"UPDATE {table} SET {assignments} WHERE {' AND '.join(f'{name} = ?' for name in key)}"
        for record in records:
            self.run(statement, [record[name] for name in (*fields, *key)])
