"""The columns of a query that reads views. A connector table is a view of the server's table."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from sync_project.model.errors import SyncError, TableError
from sync_project.model.types import Kind
from sync_project.query.declared import as_declared
from sync_project.query.scope import Expression, Field, Scope, named
from sync_project.query.syntax import Join, Node, Select, conjuncts

DECLARED = "declared"


def unfold(
    select: Select,
    scope: Scope,
    add_source: Callable[[Scope, str], object],
    add_join: Callable[[Scope, Join], object] = lambda *_: None,
) -> tuple[list[Field], list[Expression]]:
    """Returns the outputs, and the conditions of the query and its views. Tables are added innermost first."""
    conditions: list[Expression] = []
    if select.view:
        inner, conditions = unfold(select.view, scope.nested(), add_source, add_join)
        scope.expose(select.alias, inner)
    else:
        add_source(scope, select.alias)
    for join in select.joins:
        add_join(scope, join)
    fields: list[Field] = []
    for node, alias in select.outputs:
        if node.name != "star":
            fields.append(Field(_name(node, alias) or f"EXPR${len(fields)}", _reader(node, scope)))
        elif select.source is None:
            raise TableError("SELECT * needs a table.", "Add FROM.", node.place)
        else:
            fields += [field for _, field in scope.fields(node.words, node)]
    if select.names:
        if len(select.names) != len(fields):
            cause = f"The view lists {len(select.names)} columns, and its query gives {len(fields)}."
            raise TableError(cause, "Name each once.", select.outputs[0][0].place)
        fields = [replace(field, name=name) for field, name in zip(fields, select.names, strict=True)]
    return fields, [*conditions, *map(scope.condition, conjuncts(select.condition))]


def _name(node: Node, alias: str) -> str:
    return alias or (node.words[-1] if node.name == "column" else "")


def _reader(node: Node, scope: Scope) -> Callable[[Node], Expression]:
    @cache
    def translated() -> Expression:
        if node.name != DECLARED:
            return scope.expression(node)
        return as_declared(scope.expression(node.arguments[0]), node, node.words[0] or scope.zone)

    return lambda _: translated()


def zoneless_columns(select: Select) -> frozenset[str]:
    """In lower case, the source's columns that a connector table with no zone declares TIMESTAMP."""
    while select.view:
        select = select.view
    declared = (node for node, _ in select.outputs if node.name == DECLARED and not node.words[0])
    return frozenset(
        node.arguments[0].words[-1].lower()
        for node in declared
        if node.type and node.type.kind is Kind.DATETIME
    )


def check_lookup_times(select: Select) -> None:
    for join in select.joins:
        if not _is_clock(join.time, select.view):
            raise SyncError(
                "A JOIN as of an event time is not supported.",
                "Write FOR SYSTEM_TIME AS OF PROCTIME(), or name a column that is declared AS PROCTIME().",
                join.time.place,
            )


def _is_clock(node: Node, view: Select | None) -> bool:
    if node.name != "column":
        return node.name == "PROCTIME"
    if view is None:
        return node.words[-1].upper() in ("PROCTIME", "PROC_TIME")
    outputs: Sequence[tuple[Node, str]] = view.outputs
    if len(view.names) == len(outputs):
        outputs = [(output, name) for (output, _), name in zip(outputs, view.names, strict=True)]
    found = named(node.words[-1], outputs, lambda output: _name(*output))
    return _is_clock(found[0][0] if found else node, view.view)
