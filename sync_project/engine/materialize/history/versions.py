"""Works out which versions some changes end, and which they add. All here is pure."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.engine.materialize.compaction import key_ends
from sync_project.model.rows import Rows, positions_in
from sync_project.model.schema import VALID_FROM, VALID_TO, VERSION, TableSchema
from sync_project.model.status import Version

_INSTANT = pa.timestamp("us", "UTC")


@dataclass(frozen=True)
class VersionChanges:
    """In the order in which they are written.

    `withdrawn` has the keys of versions that their own transaction has changed again. The live versions that a row
    of `ended` finds get the same row of `ends`.
    """

    withdrawn: pa.Table
    ended: pa.Table
    ends: pa.Table
    added: Rows


def instants(seconds: pa.Array) -> pa.Array:
    return pc.multiply(seconds, 1_000_000).cast(_INSTANT)


def as_version(rows: Rows, version: Version) -> Rows:
    numbers, times = (pa.repeat(value, len(rows)) for value in (version.number, version.time))
    return _as_versions(rows, numbers, times, pa.nulls(len(rows), pa.int64()))


def numbered(
    commits: pa.Array, times: pa.Array, last: Version, last_commit: int | None
) -> tuple[pa.Array, pa.Array]:
    """A version's number and time for each row, given its commit. A source's clock may go back, and these do not."""
    previous = pa.concat_arrays([pa.array([last_commit], pa.int64()), commits[:-1]])
    steps = pc.not_equal(commits, previous).fill_null(True).cast(pa.int64())
    return pc.cumulative_sum(steps, start=last.number), pc.cumulative_max(times, start=last.time)


def from_images(
    rows: Rows, after: pa.Array, numbers: pa.Array, times: pa.Array, schema: TableSchema, begun: int
) -> VersionChanges:
    """For row images in log order. The version numbered `begun` may already be written."""
    key = schema.row_key
    first, last = key_ends(Rows(rows.table.select(key).append_column(VERSION, numbers)), [*key, VERSION])
    existed, exists = pc.invert(after.take(first)), after.take(last)
    updated = pc.and_(existed, exists)
    same = _are_equal(rows.table, first.filter(updated), rows.table, last.filter(updated), schema)
    counts = pc.and_(pc.or_(existed, exists), pc.invert(pc.replace_with_mask(updated, updated, same)))
    order = pc.sort_indices(first.filter(counts))
    last, existed, exists = (each.filter(counts).take(order) for each in (last, existed, exists))

    # From here on there is one step for each key and transaction, and each key's steps are together.
    order, starts = _by_key(rows.table.select(key).take(last))
    last, existed, exists = (each.take(order) for each in (last, existed, exists))
    numbers, times, end = numbers.take(last), times.take(last), pa.nulls(min(len(last), 1), pa.int64())
    follows = pa.concat_arrays([pc.invert(starts[1:]), pa.repeat(False, len(end))])
    next_times = pc.if_else(follows, pa.concat_arrays([times[1:], end]), None)
    ends_live = pc.and_(starts, existed)
    ended = rows.table.select(key).take(last.filter(ends_live))
    withdrawn = ended.append_column(VERSION, numbers.filter(ends_live)).filter(
        pc.equal(numbers.filter(ends_live), begun)
    )
    added = _as_versions(
        rows.take(last.filter(exists)), *(each.filter(exists) for each in (numbers, times, next_times))
    )
    return VersionChanges(withdrawn, ended, pa.table({VALID_TO: instants(times.filter(ends_live))}), added)


def between(olds: pa.Table, news: Rows, version: Version, schema: TableSchema) -> VersionChanges:
    """What turns live versions, as the target has them, into other rows."""
    keys = olds.select(schema.row_key)
    partners, numbers = positions_in(keys, news.table.select(schema.row_key)), pa.arange(0, len(olds))
    paired = pc.and_(pc.is_valid(partners), pc.equal(positions_in(keys, keys), numbers))  # once for each key
    same = _are_equal(olds, numbers.filter(paired), news.table, partners.filter(paired), schema)
    stays = pc.replace_with_mask(paired, paired, same)
    leaving = olds.select(schema.key).filter(pc.invert(stays))
    is_own = pc.equal(leaving.column(VERSION), version.number)
    ended = leaving.filter(pc.invert(is_own))
    added = news.take(
        pc.indices_nonzero(pc.invert(pc.is_in(pa.arange(0, len(news)), partners.filter(stays))))
    )
    return VersionChanges(
        leaving.filter(is_own), ended, ends_at(version, len(ended)), as_version(added, version)
    )


def ends_at(version: Version, count: int) -> pa.Table:
    return pa.table({VALID_TO: instants(pa.repeat(version.time, count))})


def _as_versions(rows: Rows, numbers: pa.Array, starts: pa.Array, ends: pa.Array) -> Rows:
    table = rows.table.append_column(VERSION, numbers)
    return rows.with_table(
        table.append_column(VALID_FROM, instants(starts)).append_column(VALID_TO, instants(ends))
    )


def _are_equal(
    first: pa.Table, ours: pa.Array, second: pa.Table, theirs: pa.Array, schema: TableSchema
) -> pa.Array:
    """Compares the rows with these numbers, in what they hold."""

    def equal(name: str) -> Any:
        one, other = first.column(name).take(ours), second.column(name).take(theirs)
        return pc.coalesce(pc.equal(one, other), pc.and_(pc.is_null(one), pc.is_null(other))).combine_chunks()

    names: Sequence[str] = [name for name in schema.names if name not in (*schema.volatile, *schema.key)]
    return reduce(pc.and_, map(equal, names), pa.repeat(True, len(ours)))


def _by_key(keys: pa.Table) -> tuple[pa.Array, pa.Array]:
    """An order that keeps that of each key's rows and brings them together, and where in it each key starts."""
    names = [f"key{n}" for n in range(keys.num_columns)]
    numbered = pa.table([*keys.columns, pa.arange(0, len(keys))], [*names, "n"])
    lists = (
        numbered.group_by(names, use_threads=False)
        .aggregate([("n", "list")])
        .column("n_list")
        .combine_chunks()
    )
    groups = pc.list_parent_indices(lists)
    return lists.flatten(), pc.not_equal(pc.pairwise_diff(groups), 0).fill_null(True)
