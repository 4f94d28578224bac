"""Who needs the rows that come after a table map."""

from collections.abc import Sequence

from sync_project.connectors.mysql.source.binlog import events
from sync_project.connectors.mysql.source.binlog.parents import Parent
from sync_project.connectors.mysql.source.binlog.tracker import Tracker, layout_of


class Subscribers:
    """The table's own trackers, those that share rows with it through MERGE, and its children."""

    def __init__(
        self, table_map: bytes, trackers: list[Tracker], overlapping: list[Tracker], parent: Parent | None
    ) -> None:
        self.table_map = table_map
        self.table = events.mapped_table(table_map)
        self.layout = layout_of(table_map)
        # BLACKHOLE logs rows and keeps none.
        self.trackers = [tracker for tracker in trackers if tracker.definition.engine != "blackhole"]
        self.tasks = [tracker.task for tracker in self.trackers]
        self.overlapping = overlapping
        self.parent = parent

    @property
    def unprepared(self) -> list[Tracker]:
        """The trackers whose decoders were made for another table map."""
        return [tracker for tracker in self.trackers if tracker.layout != self.layout and not tracker.stopped]

    def size(self, logged: Sequence[bytes]) -> int:
        """How much of a batch these rows events fill. What they take beyond twice their length counts as more log."""
        decoders = [tracker.decoder for tracker in self.trackers if not tracker.stopped]
        if self.parent and not decoders:
            decoders = [self.parent.decoder]
        length = sum(map(len, logged))
        return sum(max(length, each.decoded_size(logged) - length) for each in decoders if each)
