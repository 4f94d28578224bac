"""Verifies a sync. It takes no lease, and writes nothing but requests to catch up."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import cache

from sync_project.engine.compare.comparison import Comparison
from sync_project.engine.compare.digests import Digests, digests
from sync_project.engine.compare.examination import MovedError
from sync_project.engine.compare.orphan_rows import orphan_rows_verdict
from sync_project.engine.compare.sides import Sides
from sync_project.engine.compare.task_verdict import task_verdict
from sync_project.engine.compare.verdicts import Verdict
from sync_project.engine.materialize.registry import materializer_of
from sync_project.engine.runtime.overview import Sources, listed_sources
from sync_project.engine.runtime.requests import RequestQueue
from sync_project.engine.state.store import StateStore
from sync_project.engine.tasks.ids import lease_id, lease_order, missing_sources, target_mappings
from sync_project.engine.tasks.sink_reader import SinkReader
from sync_project.interfaces.plan import SourceEndpoint, SyncPlan, TableMapping, TargetEndpoint
from sync_project.interfaces.reports import Goal
from sync_project.interfaces.sink import Sink
from sync_project.interfaces.source import TableReader
from sync_project.model.errors import SyncError, TableError
from sync_project.model.status import Phase
from sync_project.operations.verify.state_view import StalledError, StateView, TaskView

START_SECONDS = 20.0  # in which a sensor starts a run for a change
_NOT_COPIED = "It has not been copied yet."
_ATTEMPTS = 4
_WATCH_SECONDS = 0.5


def verify_sync(
    plan: SyncPlan,
    wanted: Callable[[TableMapping], bool] = lambda mapping: True,
    run: Callable[[Goal], object] | None = None,
) -> Iterator[Verdict]:
    """A verdict for each wanted task. Raises SyncError, after the others' verdicts, for a server that is away.

    `run` is called to catch up if no worker is running.
    """
    with listed_sources(plan) as sources, digests() as scratch, ExitStack() as stack:
        problems = list(sources.problems)
        connected = cache(lambda endpoint: stack.enter_context(closing(endpoint.connect())))
        for endpoint in plan.targets:
            try:
                target, queue = (
                    connected(endpoint),
                    RequestQueue(connected(lease_order(plan)[0]), lease_id(plan)),
                )
                view = StateView(target, queue, lease_id(plan), run)
                verifier = _Verifier(plan, sources, target, view, scratch)
                stack.callback(verifier.close_readers)
                mappings = verifier.mappings(endpoint, problems)
                yield from verifier.verdicts(
                    {id: mapping for id, mapping in mappings.items() if wanted(mapping)}
                )
                yield from verifier.orphan_rows(mappings, wanted)
            except SyncError as error:
                problems.append(error)
    if problems:
        raise problems[0]


class _Verifier:
    """For one target."""

    def __init__(
        self, plan: SyncPlan, sources: Sources, target: Sink, view: StateView, scratch: Digests
    ) -> None:
        self._plan, self._sources, self._target, self._digests = plan, sources, target, scratch
        self._exists = target.exists()
        self._view = view
        self._readers: dict[SourceEndpoint, TableReader] = {}
        self._compared: set[str] = set()

    def mappings(self, endpoint: TargetEndpoint, problems: list[SyncError]) -> dict[str, TableMapping]:
        known, listings = (
            StateStore(self._target).source_tables() if self._exists else {},
            self._sources.listings,
        )
        problems += missing_sources(self._plan, endpoint, listings, known)
        return target_mappings(self._plan, endpoint, listings, known)

    def verdicts(self, mappings: Mapping[str, TableMapping]) -> Iterator[Verdict]:
        waiting = []
        for id, mapping in mappings.items():
            verdict = self._verdict(Verdict(mapping, id))
            if verdict.behind and not self._plan.schedules.materialize:
                waiting.append(verdict)
            else:
                yield verdict
        yield from self._awaited(waiting)

    def orphan_rows(
        self, mappings: Mapping[str, TableMapping], wanted: Callable[[TableMapping], bool]
    ) -> Iterator[Verdict]:
        """For the logical tables that are wanted whole."""
        partly = {mapping.label for mapping in mappings.values() if not wanted(mapping)}
        shards = {
            f.label: id
            for id, f in mappings.items()
            if id in self._compared and f.shard and not f.settings.shares_table
        }
        for id in (id for label, id in shards.items() if label not in partly):
            with suppress(TableError):  # the shards' verdicts have said so
                yield from filter(None, [orphan_rows_verdict(mappings[id], id, self._target)])

    def close_readers(self) -> None:
        while self._readers:
            self._readers.popitem()[1].close()

    def _awaited(self, verdicts: Sequence[Verdict]) -> Iterator[Verdict]:
        """A sensor may be about to start a run for the changes that these wait for."""
        deadline = time.monotonic() + START_SECONDS
        while verdicts and not (running := self._view.is_running()) and time.monotonic() < deadline:
            time.sleep(_WATCH_SECONDS)
        for verdict in verdicts:
            yield self._verdict(Verdict(verdict.mapping, verdict.task)) if running else verdict

    def _verdict(self, blank: Verdict) -> Verdict:
        if not self._exists:
            return replace(blank, problem=_NOT_COPIED)
        source = self._sources.connected[blank.mapping.source]
        for attempt in range(_ATTEMPTS):
            try:
                return self._examine(
                    blank, TaskView(self._view, blank.mapping, blank.task, source, fresh=attempt > 0)
                )
            except MovedError:
                self.close_readers()
            except StalledError:
                return replace(blank, problem="The sync is running, but does not catch up.")
        return replace(blank, problem="It kept changing its columns.")

    def _examine(self, blank: Verdict, task: TaskView) -> Verdict:
        mapping, state, source = blank.mapping, task.state, self._sources.connected[blank.mapping.source]
        if state and state.phase is Phase.RETIRED and not mapping.settings.batch:
            return replace(blank, skipped=state.lifecycle.note)
        if state is None or state.phase in (Phase.COPYING, Phase.PARKED) or task.layout is None:
            return replace(
                blank, problem=state.lifecycle.note if state and state.lifecycle.note else _NOT_COPIED
            )
        try:
            if not materializer_of(mapping).fits_script(state):
                return replace(blank, problem="The script has changed since it was last run.")
            comparison = Comparison(mapping, state, task.layout)
        except TableError as error:
            return replace(blank, problem=str(error), unreadable=True)

        def sides() -> Sides:
            self._compared.add(blank.task)
            return Sides(comparison, source, self._reader(mapping.source), SinkReader(self._target))

        verdict = task_verdict(blank, comparison, source, sides, self._digests, task)
        if verdict.unreadable:
            self.close_readers()
        return replace(verdict, behind=bool(verdict.pending) and not self._view.can_catch_up())

    def _reader(self, endpoint: SourceEndpoint) -> TableReader:
        if endpoint not in self._readers:
            self._readers[endpoint] = self._sources.connected[endpoint].reader()
        return self._readers[endpoint]
