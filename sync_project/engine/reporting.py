"""Tells the observer, and the table's history, what has been committed."""

from collections.abc import Callable

from sync_project.engine.aliases import alias_notes
from sync_project.engine.ledger import Unit
from sync_project.model.plan import Feed
from sync_project.model.reports import FeedStatus, Observer, Phase
from sync_project.model.schema import TableSchema
from sync_project.model.state import UnitState


def feed_status(feed: Feed, state: UnitState | None, layout: TableSchema | None, position: str) -> FeedStatus:
    if state is None:
        return FeedStatus(feed, Phase.COPYING)
    counters = state.counters
    return FeedStatus(
        feed=feed,
        phase=state.phase,
        schema=layout and layout.aliased,
        rows=counters.rows,
        changes=counters.changes,
        altered_values=counters.altered_values,
        zero_dates=counters.zero_dates,
        position=position,
        lag_seconds=counters.lag_seconds,
        note=state.note or " ".join(alias_notes(None, layout) if layout else ()),
    )


class Reporter:
    """`spell` makes a stored position readable."""

    def __init__(self, observer: Observer, spell: Callable[[str], str]) -> None:
        self.observer = observer
        self._spell = spell

    def status(self, unit: Unit) -> FeedStatus:
        position = unit.position
        return feed_status(
            unit.feed, unit.state, unit.table.layout, self._spell(position) if position else ""
        )

    def happened(self, unit: Unit, event: str) -> None:
        unit.ledger.target.state.record(unit.state, event)
        unit.ledger.after_commit(lambda: self.observer.happened(self.status(unit), event))

    def aliased(self, unit: Unit, old: TableSchema | None) -> None:
        """After a change from this layout."""
        for note in alias_notes(old, unit.table.layout) if unit.table.layout else ():
            self.happened(unit, note)

    def published(self, unit: Unit) -> None:
        unit.ledger.after_commit(lambda: self.observer.published(self.status(unit)))

    def applied(self, unit: Unit) -> None:
        unit.ledger.after_commit(lambda: self.observer.applied(self.status(unit)))
