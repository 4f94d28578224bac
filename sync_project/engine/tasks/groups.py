"""Finds the tasks that cannot move without each other."""

import itertools
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable
from typing import TypeVar

from sync_project.engine.tasks.task import TableTask, by_cache

_Node = TypeVar("_Node", bound=Hashable)
_Label = tuple[str, str, str]


def connected(start: Iterable[_Node], links: Iterable[tuple[_Node, _Node]]) -> set[_Node]:
    """All that can be reached from the start, along links in either direction."""
    neighbours = defaultdict(list)
    for first, second in links:
        neighbours[first].append(second)
        neighbours[second].append(first)
    found, waiting = set(), list(start)
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            waiting += neighbours[node]
    return found


def with_dependents(leaving: Collection[TableTask], tasks: Collection[TableTask]) -> list[TableTask]:
    """Those of one source's `tasks` that have to leave the shared position with these.

    They share a target table, are joined by a user's foreign key, pass on each other's foreign key actions, or
    look rows up in a table that leaves.
    """
    readers = defaultdict(list)
    for task in tasks:
        readers[task.mapping.table].append(task.mapping.label)
    links = [
        (task.mapping.label, label)
        for task in tasks
        if task.state.checkpoint
        for table in task.source.chained_tables(task.state.source)
        for label in readers.get(table, ())
    ]
    links += _target_links(tasks)
    found, more = set(), {task.mapping.label for task in leaving}
    while more:
        found |= connected(more, links)
        more = {
            t.mapping.label for t in tasks if t.mapping.query and found & set(t.mapping.query.dimensions)
        } - found
    return [task for task in tasks if task.mapping.label in found]


def with_linked(chosen: Collection[TableTask], tasks: Collection[TableTask]) -> list[TableTask]:
    """The chosen, and those of the `tasks` that users' foreign keys join to them."""
    links = _target_links(tasks) if chosen else []
    found = connected({task.mapping.label for task in chosen}.intersection(itertools.chain(*links)), links)
    return [task for task in tasks if task in chosen or task.mapping.label in found]


def _target_links(tasks: Collection[TableTask]) -> list[tuple[_Label, _Label]]:
    links = []
    for cache, own in by_cache(tasks).items():
        labels = {task.mapping.target_table: task.mapping.label for task in own}
        links += [(labels[first], labels[second]) for first, second in cache.sink.linked_tables(labels)]
    return links
