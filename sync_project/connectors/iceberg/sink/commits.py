"""Reads a table's files from its manifests, and makes one commit of a change to them."""

import json
import secrets
import time
import uuid
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from pyiceberg.exceptions import CommitFailedException
from pyiceberg.io import FileIO
from pyiceberg.manifest import (
    DataFileContent,
    ManifestEntry,
    ManifestEntryStatus,
    write_manifest,
    write_manifest_list,
)
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import StagedTable, Table, update
from pyiceberg.table.metadata import TableMetadata, new_table_metadata
from pyiceberg.table.refs import SnapshotRefType
from pyiceberg.table.snapshots import Operation, Snapshot, Summary
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER

from sync_project.connectors.iceberg.catalog import KEY, key_of
from sync_project.connectors.iceberg.client import Client
from sync_project.connectors.iceberg.files import File, FileSet, can_partition, delete_files
from sync_project.connectors.iceberg.options import properties_remedy
from sync_project.model.schema import TableName

COMMIT = "sync.commit"
ERASURE = "sync.erasure"  # A commit that changes it leaves no earlier snapshot.
MAX_AGE, MIN_SNAPSHOTS = "history.expire.max-snapshot-age-ms", "history.expire.min-snapshots-to-keep"
_AGE_MILLISECONDS, _MOST_SNAPSHOTS = 30 * 60_000, 100


def files_of(table: Table) -> FileSet:
    schema, name, last_id = table.schema(), ".".join(table.name()), table.metadata.last_column_id
    files = FileSet(
        table.io, table.location(), schema, table.spec(), key_of(table), {**table.properties}, last_id
    )
    for _, entry in _entries(table.io, table.current_snapshot()):
        if entry.data_file.content == DataFileContent.DATA:
            files.files[entry.data_file.file_path] = File.of(entry.data_file)
        else:
            remedy = "Have it rewrite the table's data files, or drop the table."
            files.fault = f"Another engine has added delete files to {name}.", remedy
    if remedy := properties_remedy(table.properties):
        files.fault = f"A property of {name} cannot be followed.", remedy
    for part in files.spec.fields:
        if not can_partition(part.transform, schema.find_type(part.source_id)):
            files.fault = f"{name} cannot be written in partitions by {part.name}.", "Drop the table."
    return files


def shape_of(files: FileSet) -> dict[str, Any]:
    """All but its files, for JSON."""
    return {
        "location": files.location,
        "schema": files.schema.model_dump_json(),
        "spec": files.spec.model_dump_json(),
        "key": files.key,
        "properties": files.properties,
        "last_field_id": files.last_field_id,
    }


def from_shape(io: FileIO, shape: Mapping[str, Any], files: list[File]) -> FileSet:
    schema, spec = (
        Schema.model_validate_json(shape["schema"]),
        PartitionSpec.model_validate_json(shape["spec"]),
    )
    rest = list(shape["key"]), dict(shape["properties"]), shape["last_field_id"]
    return FileSet(io, shape["location"], schema, spec, *rest, {file.path: file for file in files})


def difference(old: FileSet | None, new: FileSet) -> dict[str, Any]:
    before = old.files if old else {}
    return {
        "shape": shape_of(new),
        "added": [asdict(file) for path, file in new.files.items() if path not in before],
        "removed": [path for path in before if path not in new.files],
    }


def commit(
    client: Client, name: TableName, table: Table | None, files: FileSet, summary: Mapping[str, str]
) -> Table:
    """Gives the table these files and columns. Raises CommitFailedException unless it is still as it was loaded."""
    requirements: list[update.TableRequirement]
    properties = {**files.properties, KEY: json.dumps(files.key)}
    if table is None:
        table, updates = _creation(client, name, files)
        requirements, schema_id, spec = [update.AssertCreate()], files.schema.schema_id, files.spec
    else:
        properties = dict(properties.items() - table.properties.items())
        updates, schema_id, spec = _evolution(table.metadata, files)
        requirements = [
            update.AssertTableUUID(uuid=table.metadata.table_uuid),
            update.AssertRefSnapshotId(ref="main", snapshot_id=table.metadata.current_snapshot_id),
            update.AssertCurrentSchemaId(current_schema_id=table.metadata.current_schema_id),
        ]
    before, erases = table.metadata, ERASURE in properties
    snapshot = _write_snapshot(table, files, schema_id, spec, summary, lists_removed=not erases)
    expired = _expired(before, everything=erases)
    updates += [
        update.SetPropertiesUpdate(updates=properties),
        update.AddSnapshotUpdate(snapshot=snapshot),
        update.SetSnapshotRefUpdate(
            ref_name="main", type=SnapshotRefType.BRANCH, snapshot_id=snapshot.snapshot_id
        ),
        *([update.RemoveSnapshotsUpdate(snapshot_ids=[s.snapshot_id for s in expired])] if expired else []),
    ]
    try:
        done = client.catalog.commit_table(table, tuple(requirements), tuple(updates))
    except CommitFailedException:
        delete_files(
            files.io, [*(m.manifest_path for m in snapshot.manifests(files.io)), snapshot.manifest_list]
        )
        raise
    _delete_unlisted(files.io, before, done.metadata, expired)
    return Table(table.name(), done.metadata, done.metadata_location, table.io, client.catalog)


def all_paths(table: Table) -> set[str]:
    logged = {entry.metadata_file for entry in table.metadata.metadata_log}
    return _paths(table.io, table.metadata.snapshots) | logged | {table.metadata_location}


def _creation(client: Client, name: TableName, files: FileSet) -> tuple[Table, list[update.TableUpdate]]:
    """`create_table` would number the fields anew, and show an empty table first."""
    client.create_namespace(name.namespace)
    empty = new_table_metadata(Schema(), PartitionSpec(), UNSORTED_SORT_ORDER, files.location)
    return StagedTable((name.namespace, name.name), empty, "", files.io, client.catalog), [
        update.AssignUUIDUpdate(uuid=empty.table_uuid),
        update.UpgradeFormatVersionUpdate(format_version=2),
        update.AddSchemaUpdate(schema=files.schema),
        update.SetCurrentSchemaUpdate(schema_id=-1),
        update.AddPartitionSpecUpdate(spec=files.spec),
        update.SetDefaultSpecUpdate(spec_id=-1),
        update.AddSortOrderUpdate(sort_order=UNSORTED_SORT_ORDER),
        update.SetDefaultSortOrderUpdate(sort_order_id=-1),
        update.SetLocationUpdate(location=files.location),
    ]


def _evolution(old: TableMetadata, files: FileSet) -> tuple[list[update.TableUpdate], int, PartitionSpec]:
    updates: list[update.TableUpdate] = []
    schema_id = next((each.schema_id for each in old.schemas if each == files.schema), None)
    if schema_id is None:
        schema_id = max(each.schema_id for each in old.schemas) + 1
        updates.append(
            update.AddSchemaUpdate(schema=files.schema.model_copy(update={"schema_id": schema_id}))
        )
    if schema_id != old.current_schema_id:
        updates.append(update.SetCurrentSchemaUpdate(schema_id=schema_id))
    spec = next((each for each in old.partition_specs if each.fields == files.spec.fields), None)
    if spec is None:
        spec = PartitionSpec(*files.spec.fields, spec_id=max(old.specs()) + 1)
        updates.append(update.AddPartitionSpecUpdate(spec=spec))
    if spec.spec_id != old.default_spec_id:
        updates.append(update.SetDefaultSpecUpdate(spec_id=spec.spec_id))
    return updates, schema_id, spec


def _write_snapshot(
    table: Table,
    files: FileSet,
    schema_id: int,
    spec: PartitionSpec,
    summary: Mapping[str, str],
    *,
    lists_removed: bool,
) -> Snapshot:
    """It has one manifest for each partition spec in use, so manifests never pile up. Entries show values."""
    io, old, id = files.io, table.metadata, secrets.randbits(63)
    stem, number = f"{files.location}/metadata/{uuid.uuid4()}", old.next_sequence_number()
    specs, added, removed = {**old.specs(), spec.spec_id: spec}, dict(files.files), 0
    entries: dict[int, list[ManifestEntry]] = {}
    for spec_id, entry in _entries(io, table.current_snapshot()):
        stays = added.pop(entry.data_file.file_path, None) is not None
        removed += not stays
        if stays or (lists_removed and spec_id == spec.spec_id):  # an old spec may name a column that is gone
            listed = ManifestEntry.from_args(
                status=ManifestEntryStatus.EXISTING if stays else ManifestEntryStatus.DELETED,
                snapshot_id=entry.snapshot_id if stays else id,
                sequence_number=entry.sequence_number,
                file_sequence_number=entry.file_sequence_number,
                data_file=entry.data_file,
            )
            entries.setdefault(spec_id, []).append(listed)
    for file in added.values():
        data_file = file.data_file(files.schema, spec)
        listed = ManifestEntry.from_args(
            status=ManifestEntryStatus.ADDED, snapshot_id=id, data_file=data_file
        )
        entries.setdefault(spec.spec_id, []).append(listed)
    manifests, version = [], old.format_version
    for spec_id, group in entries.items():
        output = io.new_output(f"{stem}-m{spec_id}.avro")
        with write_manifest(version, specs[spec_id], files.schema, output, id, "deflate") as writer:
            for entry in group:
                writer.add_entry(entry)
        manifests.append(writer.to_manifest_file())
    path, parent = f"{stem}-snap.avro", old.current_snapshot_id
    with write_manifest_list(version, io.new_output(path), id, parent, number, "deflate") as listing:
        listing.add_manifests(manifests)
    counts = {
        "added-data-files": len(added),
        "added-records": sum(file.rows for file in added.values()),
        "deleted-data-files": removed,
        "total-data-files": len(files.files),
        "total-records": files.row_count,
        "total-files-size": sum(file.size for file in files.files.values()),
        **dict.fromkeys(("total-delete-files", "total-position-deletes", "total-equality-deletes"), 0),
    }
    operation = Operation.OVERWRITE if removed else Operation.APPEND
    return Snapshot(
        snapshot_id=id,
        parent_snapshot_id=parent,
        sequence_number=number,
        manifest_list=path,
        schema_id=schema_id,
        summary=Summary(operation, **{name: str(count) for name, count in counts.items()}, **summary),
    )


def _expired(table: TableMetadata, *, everything: bool) -> list[Snapshot]:
    if table.properties.get("gc.enabled", "true").lower() != "true":
        return []
    if everything:
        tagged = {ref.snapshot_id for name, ref in table.refs.items() if name != "main"}
        return [snapshot for snapshot in table.snapshots if snapshot.snapshot_id not in tagged]
    oldest = time.time() * 1000 - int(table.properties.get(MAX_AGE, _AGE_MILLISECONDS))
    most = len(table.snapshots) if MAX_AGE in table.properties else _MOST_SNAPSHOTS
    least, named = int(table.properties.get(MIN_SNAPSHOTS, 1)), {r.snapshot_id for r in table.refs.values()}
    return [
        snapshot
        for rank, snapshot in enumerate(sorted(table.snapshots, key=lambda s: -s.timestamp_ms), 1)
        if rank > least and (snapshot.timestamp_ms < oldest or rank >= most)
        if snapshot.snapshot_id not in named
    ]


def _delete_unlisted(io: FileIO, old: TableMetadata, new: TableMetadata, expired: list[Snapshot]) -> None:
    """pyiceberg expires snapshots and leaves their files. One whose parent stays can have no file of theirs."""
    logs = [{entry.metadata_file for entry in each.metadata_log} for each in (old, new)]
    paths = logs[0] - logs[1]
    if expired:
        ids = {snapshot.snapshot_id for snapshot in new.snapshots}
        paths |= _paths(io, expired) - _paths(
            io, [s for s in new.snapshots if s.parent_snapshot_id not in ids]
        )
    delete_files(io, paths)


def _paths(io: FileIO, snapshots: list[Snapshot]) -> set[str]:
    paths = set()
    for snapshot in snapshots:
        paths.add(snapshot.manifest_list)
        for manifest in snapshot.manifests(io):
            paths |= {
                manifest.manifest_path,
                *(e.data_file.file_path for e in manifest.fetch_manifest_entry(io)),
            }
    return paths


def _entries(io: FileIO, snapshot: Snapshot | None) -> list[tuple[int, ManifestEntry]]:
    manifests = snapshot.manifests(io) if snapshot else []
    return [(each.partition_spec_id, entry) for each in manifests for entry in each.fetch_manifest_entry(io)]
