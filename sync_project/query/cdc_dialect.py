"""Rewrites an expression of Flink CDC, which runs as Java, into one of Flink SQL with the same results."""

from collections.abc import Callable
from dataclasses import replace

from sync_project.model.types import DataType, Kind
from sync_project.query.syntax import Node

_COMPARISONS = ("=", "<", "<=", ">", ">=", "IN", "BETWEEN")
_JAVA_BLANKS = "".join(map(chr, range(1, 33)))


def rewritten(node: Node, rule: Callable[[Node], Node]) -> Node:
    """Applies the rule from the leaves up, and not to what it returns."""
    return rule(replace(node, arguments=tuple(rewritten(argument, rule) for argument in node.arguments)))


def text_node(text: str, at: Node) -> Node:
    return Node("string", at.place, words=(text,))


def as_flink_sql(node: Node) -> Node:
    if node.name in _COMPARISONS:
        return _never_null(node)
    if node.name == "<>":
        return Node("NOT", node.place, (_never_null(replace(node, name="=")),))
    if node.name == "LIKE" and not node.words:  # With ESCAPE it is SQL's LIKE.
        return replace(node, name="REGEXP")
    if node.name == "CONCAT":
        return replace(node, arguments=tuple(map(_spelling_null, node.arguments)))
    if node.name == "CAST":
        return replace(node, name="LENIENT CAST")
    if node.name == "TRIM" and len(node.arguments) == 1:
        return replace(node, arguments=(*node.arguments, text_node(_JAVA_BLANKS, node)))
    return node


def _never_null(test: Node) -> Node:
    return Node("IS", test.place, (test, Node("boolean", test.place, words=("TRUE",))))


def _spelling_null(value: Node) -> Node:
    if value.name in ("string", "CONCAT"):
        return value
    text = Node("CAST", value.place, (value,), type=DataType(Kind.TEXT))
    return Node("COALESCE", value.place, (text, text_node("null", value)))
