"""The connections with which a thread compares."""

from contextlib import ExitStack, closing, suppress
from functools import cached_property

from sync_project.engine.compare.digests import Digests, digests
from sync_project.interfaces.sink import Sink
from sync_project.interfaces.source import Source, TableReader
from sync_project.model.errors import SyncError


class Connections:
    """What turns use, one after another. Each is opened when it is first needed."""

    def __init__(self, source: Source) -> None:
        self._stack, self._sinks = ExitStack(), dict[Sink, Sink]()
        self.source: Source = self._stack.enter_context(closing(source.fork()))

    @cached_property
    def reader(self) -> TableReader:
        return self._stack.enter_context(closing(self.source.reader()))

    @cached_property
    def digests(self) -> Digests:
        return self._stack.enter_context(digests())

    def fork_of(self, sink: Sink) -> Sink:
        if sink not in self._sinks:
            self._sinks[sink] = self._stack.enter_context(closing(sink.fork()))
        return self._sinks[sink]

    def interrupt(self) -> None:
        for each in (*self._sinks.values(), *filter(None, [vars(self).get("reader")])):
            each.interrupt()

    def close(self) -> None:
        with suppress(SyncError):
            self._stack.close()
