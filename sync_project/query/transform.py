"""The projection and the filter of a pipeline's transform rule."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from sync_project.interfaces.query import BoundQuery
from sync_project.model.errors import Place, SyncError
from sync_project.model.schema import Column, TableName
from sync_project.model.settings import Metadata
from sync_project.model.types import DataType, Kind
from sync_project.query.bound import BoundMirror
from sync_project.query.cdc_dialect import as_flink_sql, rewritten, text_node
from sync_project.query.fitting import Output
from sync_project.query.scope import Expression, Scope, named, passing
from sync_project.query.syntax import Node, conjuncts, fingerprint_of

_EVENT_TYPE = "__data_event_type__"


@dataclass(frozen=True)
class Transform:
    """`listed` are the metadata fields that the source's 'metadata.list' makes readable."""

    outputs: tuple[tuple[Node, str], ...]
    condition: Node | None
    listed: frozenset[Metadata]

    @property
    def stamps(self) -> tuple[Metadata, ...]:
        """The columns that the engine must add to the source's for it."""
        nodes = [*(node for node, _ in self.outputs), *conjuncts(self.condition)]
        read = {name for node in nodes for name in _names_in(node)}
        timed = Metadata.TIME in read and Metadata.TIME in self.listed
        return (*[Metadata.TIME] * timed, *[Metadata.OPERATION] * (_EVENT_TYPE in read))

    def field(self, node: Node, table: TableName) -> Node:
        """What a metadata field stands for in this table. Any other node stays."""
        name = node.words[-1].lower() if node.name == "column" else ""
        listed = name in self.listed
        if name == "__namespace_name__":  # To Flink CDC, a MySQL database is a schema with nothing above it.
            return Node("CAST", node.place, (Node("null", node.place),), type=DataType(Kind.TEXT))
        if name == "__schema_name__" or (listed and name == Metadata.DATABASE):
            return text_node(table.namespace, node)
        if name == "__table_name__" or (listed and name == Metadata.TABLE):
            return text_node(table.name, node)
        if name == _EVENT_TYPE:
            return replace(node, words=(Metadata.OPERATION.value,))
        return Node("EPOCH MILLISECONDS", node.place, (node,)) if listed else node


def _names_in(node: Node) -> Iterator[str]:
    if node.name == "column":
        yield node.words[-1].lower()
    for argument in node.arguments:
        yield from _names_in(argument)


def parse_transform(
    projection: tuple[str, Place], condition: tuple[str, Place] | None, listed: Collection[Metadata]
) -> Transform:
    from sync_project.query.grammar import Grammar

    grammar, names = Grammar(*projection), set()
    outputs = grammar.whole(
        lambda: tuple((rewritten(n, as_flink_sql), name) for n, name in grammar.outputs())
    )
    for node, alias in outputs:
        if not alias and node.name not in ("star", "column"):
            raise SyncError("This expression has no name.", "Add AS and a column's name.", node.place)
        name = "*" if node.name == "star" else alias or node.words[-1]
        if name.lower() in names:
            raise SyncError(f"The projection gives {name} twice.", "Remove or rename one.", node.place)
        names.add(name.lower())
    if condition is None:
        return Transform(outputs, None, frozenset(listed))
    test = Grammar(*condition)
    return Transform(outputs, test.whole(lambda: rewritten(test.value(), as_flink_sql)), frozenset(listed))


class TransformQuery:
    """A transform of one table. The `hidden` columns can be named, but are not among those of `*`."""

    dimensions: tuple[tuple[str, str, str], ...] = ()

    def __init__(
        self, transform: Transform, table: TableName, zone: str, hidden: Collection[str], *, lower_case: bool
    ) -> None:
        self._outputs: list[tuple[Node, str]] = []
        for written, alias in transform.outputs:
            node = rewritten(written, lambda each: transform.field(each, table))
            name = alias or ("" if node == written else written.words[-1])
            self._outputs.append((node, name.lower() if lower_case else name))

        def in_filter(node: Node) -> Node:
            """A filter sees the projection's columns, in front of the source's."""
            field = transform.field(node, table)
            if node.name != "column" or field != node:
                return field
            found = named(node.words[-1], self._outputs, lambda output: output[1])
            return found[0][0] if found else node

        self._conditions = [rewritten(node, in_filter) for node in conjuncts(transform.condition)]
        self._zone, self._hidden = zone, frozenset(hidden)
        self._bound = lru_cache(64)(self._bind)
        self.adds = tuple(name for node, name in self._outputs if node.name not in ("star", "column"))
        self.fingerprint = fingerprint_of(self._outputs, self._conditions, zone)

    def refresh(self) -> None:
        """A transform has no dimension tables."""

    def bind(self, source: Sequence[Column], into: Sequence[Column] | None = None) -> BoundQuery:
        assert into is None, "a pipeline makes its own tables"
        return self._bound(tuple(source))

    def _bind(self, source: tuple[Column, ...]) -> BoundMirror:
        scope = Scope(self._zone)
        slots = [slot for slot in scope.add("", source) if slot.column.name not in self._hidden]
        # A named output takes the place of the column that * gives under that name.
        listed: dict[str, tuple[str, Expression]] = {}
        for node, alias in self._outputs:
            if node.name == "star":
                for slot in slots:
                    listed.setdefault(slot.column.name.lower(), (slot.column.name, passing(slot, node)))
            else:
                expression = scope.expression(node)
                name = alias or (expression.slot.column.name if expression.slot else node.words[-1])
                listed[name.lower()] = name, expression
        columns, carried, computed = [], {}, []
        for name, expression in listed.values():
            if expression.slot:
                columns.append(replace(expression.slot.column, name=name))
                carried[name] = expression.slot.column.name
            else:
                columns.append(Column(name, expression.type))
                computed.append(Output(expression, columns[-1]))
        return BoundMirror(columns, carried, computed, [scope.condition(node) for node in self._conditions])
