"""Works out which versions some changes end, and which they add. All here is pure."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.engine.materialize.compaction import key_ends
from sync_project.model.rows import Rows, positions_in, row_numbers_by_key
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
    keys = rows.table.select(schema.row_key)
    steps = _steps(rows.table, after, numbers, schema)
    order, is_first = _by_key(keys.take(steps["image"]))
    steps = steps.take(order)
    steps = steps.append_column("number", numbers.take(steps["image"]))
    steps = steps.append_column("time", times.take(steps["image"]))
    steps = steps.append_column("next_time", _next_in_key(steps["time"], is_first))

    # A key's first step ends the version that the target has. The later ones end those that are added here.
    ending = steps.filter(pc.and_(is_first, steps["existed"]))
    adding = steps.filter(steps["exists"])
    ended = keys.take(ending["image"])
    return VersionChanges(
        withdrawn=ended.append_column(VERSION, ending["number"]).filter(pc.equal(ending["number"], begun)),
        ended=ended,
        ends=pa.table({VALID_TO: instants(ending["time"])}),
        added=_as_versions(rows.take(adding["image"]), adding["number"], adding["time"], adding["next_time"]),
    )


def _steps(images: pa.Table, after: pa.Array, numbers: pa.Array, schema: TableSchema) -> pa.RecordBatch:
    """One for each key and transaction that changed it, in log order.

    A step has the number of its last `image`, whether the row `existed` before, and whether it `exists` after.
    """
    key = schema.row_key
    first, last = key_ends(Rows(images.select(key).append_column(VERSION, numbers)), [*key, VERSION])
    existed, exists = pc.invert(after.take(first)), after.take(last)
    is_update = pc.and_(existed, exists)
    are_equal = _are_equal(images, first.filter(is_update), images, last.filter(is_update), schema)
    is_unchanged = pc.replace_with_mask(is_update, is_update, are_equal)
    steps = pa.record_batch({"image": last, "existed": existed, "exists": exists})
    return steps.filter(pc.and_not(pc.or_(existed, exists), is_unchanged)).sort_by("image")


def _next_in_key(values: pa.Array, is_first: pa.Array) -> pa.Array:
    """For each step the value of the next, or null if that has another key."""
    following = pc.if_else(is_first, None, values)[1:]
    return pa.concat_arrays([following, pa.nulls(len(values) - len(following), values.type)])


def between(olds: pa.Table, news: Rows, version: Version, schema: TableSchema) -> VersionChanges:
    """What turns live versions, as the target has them, into other rows."""
    keys, numbers = olds.select(schema.row_key), pa.arange(0, len(olds))
    partners = positions_in(keys, news.table.select(schema.row_key))
    is_first_of_key = pc.equal(positions_in(keys, keys), numbers)  # A damaged table may have several live.
    is_paired = pc.and_(pc.is_valid(partners), is_first_of_key)
    are_equal = _are_equal(olds, numbers.filter(is_paired), news.table, partners.filter(is_paired), schema)
    stays = pc.replace_with_mask(is_paired, is_paired, are_equal)

    leaving = olds.select(schema.key).filter(pc.invert(stays))
    is_own = pc.equal(leaving.column(VERSION), version.number)
    ended = leaving.filter(pc.invert(is_own))
    is_there = pc.is_in(pa.arange(0, len(news)), partners.filter(stays))
    return VersionChanges(
        withdrawn=leaving.filter(is_own),
        ended=ended,
        ends=ends_at(version, len(ended)),
        added=as_version(news.take(pc.indices_nonzero(pc.invert(is_there))), version),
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
    [lists] = row_numbers_by_key(keys.columns, "list")
    groups = pc.list_parent_indices(lists)
    return lists.flatten(), pc.not_equal(pc.pairwise_diff(groups), 0).fill_null(True)
