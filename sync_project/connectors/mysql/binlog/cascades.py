"""Foreign key actions. InnoDB carries them out below the binlog, so we work them out from the parent's rows."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from functools import partial, reduce

import pyarrow as pa
import pyarrow.compute as pc

from sync_project.connectors.mysql.binlog.images import independent_runs
from sync_project.connectors.mysql.binlog.key_values import NUL_STAND_IN, carries_over, may_be_altered_dates
from sync_project.connectors.mysql.binlog.tracker import Tracker
from sync_project.connectors.mysql.definition import ColumnDefinition, ForeignKey, TableDefinition
from sync_project.connectors.mysql.native import acting_keys
from sync_project.connectors.mysql.server import Server
from sync_project.connectors.mysql.session import quoted
from sync_project.model.changes import CopyAgain, Edit, Step
from sync_project.model.errors import TableError
from sync_project.model.rows import Rows, as_type
from sync_project.model.schema import TableName

_REMEDY = "Sync every table of that chain of foreign keys in this script, with binlog_row_image=FULL."
_VALUES_PER_QUERY = 500


@dataclass(frozen=True)
class _Child:
    table: TableName
    definition: TableDefinition
    key: ForeignKey


class Cascades:
    """The foreign keys above some trackers at one moment. It never changes, so other threads may use it."""

    def __init__(self, server: Server, trackers: Iterable[Tracker]) -> None:
        self._server = server
        self._units: dict[TableName, list[str]] = defaultdict(list)
        self._children: dict[TableName, list[_Child]] = defaultdict(list)
        self.definitions: dict[TableName, TableDefinition | None] = {}
        for tracker in trackers:
            self._units[tracker.table].append(tracker.unit)
            self.definitions.update(tracker.definitions)
        for table, definition in self.definitions.items():
            for key in acting_keys(definition) if definition and not server.logs_cascades else ():
                assert definition is not None
                self._children[key.parent].append(_Child(table, definition, key))

    def reached(self, table: TableName, changed: Collection[str] | None) -> list[str]:
        """The units that deleting rows (`changed` is None), or changing these columns, can alter."""
        waiting: list[tuple[TableName, Collection[str] | None]] = [(table, changed)]
        seen: set[tuple[TableName, Collection[str] | None]] = set()
        while waiting:
            parent, columns = waiting.pop()
            for child in self._acting(parent, columns):
                effect = (child.table, _effect(child.key, deleted=columns is None))
                if effect not in seen:
                    seen.add(effect)
                    waiting.append(effect)
        return [
            unit for name in dict.fromkeys(name for name, _ in seen) for unit in self._units.get(name, ())
        ]

    def unknown(self, table: TableName, changed: Collection[str] | None) -> list[Step]:
        reason = f"a change to {table} cascaded through foreign keys in a way that cannot be replayed"
        return [CopyAgain(unit, reason, _REMEDY) for unit in self.reached(table, changed)]

    def steps(self, table: TableName, old: pa.Table, new: pa.Table | None) -> list[Step]:
        """`old` and `new` may lack columns: those of `old` are unknown, those of `new` unchanged."""
        steps: list[Step] = []
        for child in self._acting(table, None if new is None else new.column_names):
            names = {name.lower(): name for name in old.column_names}
            if any(name.lower() not in names for name in child.key.parent_columns):
                return self.unknown(table, None if new is None else new.column_names)
            referenced = [names[name.lower()] for name in child.key.parent_columns]
            parents = self._columns(table, referenced)
            if any(
                may_be_altered_dates(parent, rows.column(parent.name))
                for parent in parents
                for rows in (old, new)
                if rows is not None and parent.name in rows.column_names
            ):
                return self.unknown(table, None if new is None else new.column_names)
            steps += self._child_steps(child, referenced, old, new)
        return steps

    def referenced(self, table: TableName) -> tuple[str, ...]:
        definition = self.definitions[table]
        names = {name.lower() for child in self._children.get(table, ()) for name in child.key.parent_columns}
        return tuple(c.name for c in definition.columns if c.name.lower() in names) if definition else ()

    def _columns(self, table: TableName, names: Iterable[str]) -> list[ColumnDefinition]:
        definition = self.definitions[table]
        return [column for name in names if definition and (column := definition.find(name))]

    def _acting(self, table: TableName, changed: Collection[str] | None) -> list[_Child]:
        children = self._children.get(table, [])
        if changed is None:
            return [child for child in children if child.key.on_delete]
        names = {name.lower() for name in changed}
        return [c for c in children if c.key.on_update and names & {n.lower() for n in c.key.parent_columns}]

    def _child_steps(
        self, child: _Child, referenced: list[str], old: pa.Table, new: pa.Table | None
    ) -> list[Step]:
        columns = self._columns(child.table, child.key.columns)
        affected = reduce(pc.and_, (pc.is_valid(old.column(name)) for name in referenced))
        if new is not None:
            after = [(new if name in new.column_names else old).column(name) for name in referenced]
            differs = (
                pc.not_equal(old.column(n), a).fill_null(True) for n, a in zip(referenced, after, strict=True)
            )
            affected = pc.and_(affected, reduce(pc.or_, differs))
        if not pc.any(affected).as_py():
            return []
        effect = _effect(child.key, deleted=new is None)
        units = self._units.get(child.table, [])
        onward = _Onward(self, child.table, effect) if self.reached(child.table, effect) else None
        reason = f"a foreign key action of {child.table} cannot be replayed"
        lost: list[Step] = [
            *(CopyAgain(unit, reason) for unit in units),
            *(onward.unknown() if onward else ()),
        ]
        if (
            not units
            or not self._is_sure_to_act(child.key)
            or (effect and _computes_from(child.definition, effect))
        ):
            return lost
        pairs = list(zip(self._columns(child.key.parent, referenced), columns, strict=True))
        follows = new is not None and child.key.on_update == "cascade"
        olds = [old.column(name).filter(affected) for name in referenced]
        match = _as_child(pairs, olds, assigned=False)
        assign = _assignment(pairs, olds, [values.filter(affected) for values in after]) if follows else None
        if match is None or (follows and assign is None):
            return lost
        if effect and assign is None:
            assign = pa.table({field.name: pa.nulls(len(match), field.type) for field in match.schema})
        collated = any(column.type in ("char", "varchar") for column in columns)
        runs = [pa.arange(0, len(match))] if assign is None else independent_runs(match, assign)
        edits = [
            Edit(unit, match.take(run), None if assign is None else Rows(assign.take(run)), not follows, then)
            for run in runs
            for unit, then in zip(units, [onward, *[None] * len(units)], strict=False)
        ]
        return [replace(e, respell=partial(self._respelt, columns, e)) if collated else e for e in edits]

    def _is_sure_to_act(self, key: ForeignKey) -> bool:
        """A key that was made with checks off may find no index in its parent, and then does nothing."""
        parent = self.definitions[key.parent]
        wanted = [name.lower() for name in key.parent_columns]
        indexes = parent.unique_indexes if parent else ()
        return any([name.lower() for name in index.columns[: len(wanted)]] == wanted for index in indexes)

    def _respelt(self, columns: list[ColumnDefinition], edit: Edit, spellings: pa.Table) -> Edit:
        wanted = {weights: index for index, weights in enumerate(self._weights(columns, edit.match))}
        if not wanted.keys().isdisjoint(self._weights(columns, _with_nuls(spellings))):
            raise TableError(
                "a foreign key action may have reached text with a NUL, which its collation ignores"
            )
        pairs = [(n, wanted[w]) for n, w in enumerate(self._weights(columns, spellings)) if w in wanted]
        found, origins = (pa.array([pair[side] for pair in pairs], pa.int64()) for side in (0, 1))
        assign = None if edit.assign is None else edit.assign.take(origins)
        return replace(edit, match=spellings.take(found), assign=assign, respell=None)

    def _weights(self, columns: list[ColumnDefinition], table: pa.Table) -> list[tuple[object, ...]]:
        """Rows that the server finds equal get equal tuples."""
        weighed = []
        for column in columns:
            values = table.column(column.name).to_pylist()
            if column.type in ("char", "varchar"):
                collated = f"CONVERT(%s USING {quoted(column.charset)}) COLLATE {quoted(column.collation)}"
                pads = self._server.value(f"SELECT {collated} = {collated}", ["a", "a "])
                texts, values = [value.rstrip(" ") if pads else value for value in values], []
                for start in range(0, len(texts), _VALUES_PER_QUERY):
                    group = texts[start : start + _VALUES_PER_QUERY]
                    values += self._server.rows(
                        "SELECT " + ", ".join([f"WEIGHT_STRING({collated})"] * len(group)), group
                    )[0]
            weighed.append(values)
        return list(zip(*weighed, strict=True))


@dataclass(frozen=True)
class _Onward:
    cascades: Cascades
    table: TableName
    changed: tuple[str, ...] | None

    @property
    def columns(self) -> tuple[str, ...]:
        return self.cascades.referenced(self.table)

    def steps(self, old: pa.Table, new: pa.Table | None) -> list[Step]:
        return self.cascades.steps(self.table, old, new) if old.num_rows else []

    def unknown(self) -> list[Step]:
        return self.cascades.unknown(self.table, self.changed)


def _effect(key: ForeignKey, *, deleted: bool) -> tuple[str, ...] | None:
    """What a parent's change does to child rows: the columns that it changes, or None if they go."""
    return None if deleted and key.on_delete == "cascade" else key.columns


def _computes_from(definition: TableDefinition, names: Collection[str]) -> bool:
    tokens = {f"`{name.lower()}`" for name in names}
    return any(not tokens.isdisjoint(column.expression) for column in definition.columns)


def _as_child(
    pairs: list[tuple[ColumnDefinition, ColumnDefinition]], values: list[pa.ChunkedArray], *, assigned: bool
) -> pa.Table | None:
    """The values of the parent's columns under the child's, or None if they may be others there."""
    columns = {}
    for (parent, child), column in zip(pairs, values, strict=True):
        if not carries_over(parent, child, column, assigned=assigned):
            return None
        try:
            columns[child.name] = as_type(column, child.data_type)
        except pa.ArrowException:
            return None
    return pa.table(columns)


def _assignment(
    pairs: list[tuple[ColumnDefinition, ColumnDefinition]],
    olds: list[pa.ChunkedArray],
    news: list[pa.ChunkedArray],
) -> pa.Table | None:
    """InnoDB copies only the columns that changed, so in the others the child's text keeps its own spelling."""
    copied = []
    for index, ((_, child), old, new) in enumerate(zip(pairs, olds, news, strict=True)):
        changed = pc.not_equal(old, new).fill_null(True)
        if child.type not in ("char", "varchar") or pc.all(changed).as_py():
            copied.append(index)
        elif pc.any(changed).as_py():
            return None
    return _as_child([pairs[index] for index in copied], [news[index] for index in copied], assigned=True)


def _with_nuls(spellings: pa.Table) -> pa.Table:
    """The rows in which the target may have replaced a NUL, as the source would then hold them."""
    texts = [field.name for field in spellings.schema if field.type == pa.large_string()]
    altered = spellings.filter(
        reduce(pc.or_, (pc.match_substring(spellings[n], NUL_STAND_IN) for n in texts))
    )
    restored = {name: pc.replace_substring(altered[name], NUL_STAND_IN, "\0") for name in texts}
    return pa.table({name: restored.get(name, altered[name]) for name in altered.column_names})
