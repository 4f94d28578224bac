"""The holder of a sync's lease: works for its own goal and for others' requests."""

import threading
import time
from collections.abc import Mapping

from sync_project.engine.runtime.assigner import TargetDatabase
from sync_project.engine.runtime.cleanup import Cleanup
from sync_project.engine.runtime.lanes import Lanes
from sync_project.engine.runtime.pipeline import Pipeline
from sync_project.engine.runtime.requests import Request, RequestQueue
from sync_project.engine.runtime.supervisor import SourceSupervisor
from sync_project.engine.sharing.helpers import Helpers
from sync_project.engine.state.cache import StateCache
from sync_project.engine.tasks.ids import missing_source, route_warnings
from sync_project.interfaces.plan import SourceEndpoint, SyncPlan, TargetEndpoint
from sync_project.interfaces.reports import Goal, Observer, TableStatus
from sync_project.interfaces.sink import Sink
from sync_project.interfaces.source import Source
from sync_project.model.errors import SyncError, UnavailableError
from sync_project.model.schema import Listing
from sync_project.model.settings import MappingSettings

_IDLE_SECONDS = 0.1


class Worker:
    """`own` is None for a following run.

    A following run ends at `ends_at` by the monotonic clock, or later if a snapshot or a request is under way.
    """

    def __init__(
        self,
        plan: SyncPlan,
        targets: Mapping[TargetEndpoint, Sink],
        queue: RequestQueue,
        goal: Goal,
        own: Request | None,
        observer: Observer,
        ends_at: float,
    ) -> None:
        self._plan, self._queue, self._goal, self._own, self._observer = plan, queue, goal, own, observer
        self._targets = {endpoint: TargetDatabase(StateCache(sink)) for endpoint, sink in targets.items()}
        self._cleanups = [Cleanup(plan, *entry, observer) for entry in self._targets.items()]
        self._helpers = {end: Helpers(plan, end, sink, goal.holder) for end, sink in targets.items()}
        self._ends_at = ends_at
        self._wake = threading.Event()
        self._lanes = Lanes(observer, self._wake.set)
        self._supervisors = [
            SourceSupervisor(source, self._pipeline, observer, self._wake.set) for source in plan.sources
        ]
        self._listings: dict[SourceEndpoint, Listing] = {}
        self._requests: dict[int, Request] = {}
        settings = [route.settings for route in plan.routes] or [MappingSettings()]
        self._save_seconds = max(each.pace.save_seconds for each in settings)
        self._poll_seconds = max(each.pace.poll_seconds for each in settings)
        self._flush_seconds = max(each.flush_seconds for each in settings)
        self._polled_at = self._saved_at = self._active_at = time.monotonic()

    def run(self, stop: threading.Event) -> list[TableStatus]:
        try:
            while not stop.is_set() and not self._is_done():
                self._wake.clear()
                requests = [*filter(None, [self._own]), *self._requests.values()]
                following = None if self._own else self._goal
                self._lanes.collect()
                worked = [supervisor.step(following, requests) for supervisor in self._supervisors]
                self._serve_requests()
                self._call_helpers()
                if time.monotonic() - self._saved_at > self._save_seconds:
                    self._save_positions()
                    self._clean_up()
                self._observer.tick()
                if not any(worked) and not self._is_done():
                    self._wake.wait(_IDLE_SECONDS)
            self._save_positions()
            if not stop.is_set():
                self._clean_up(ending=True)
            if not stop.is_set() and (problem := self._problem(self._own or Request(self._goal))):
                raise problem
            return [status for pipeline in self._pipelines for status in pipeline.statuses(self._goal)]
        finally:
            self._lanes.close()
            for supervisor in self._supervisors:
                supervisor.close()
            for helpers in self._helpers.values():
                helpers.close()

    def _pipeline(self, endpoint: SourceEndpoint, source: Source, listing: Listing) -> Pipeline:
        self._listings[endpoint] = listing
        for route in self._plan.routes:
            known = self._targets[route.target].cache.known
            if endpoint in route.sources and (error := missing_source(route, self._listings, known)):
                raise error
        for warning in route_warnings(self._plan, {endpoint: listing}):
            self._observer.notice(warning)
        return Pipeline(
            self._plan,
            endpoint,
            source,
            self._targets,
            self._helpers,
            self._lanes,
            self._observer,
            self._wake.set,
        )

    def _is_done(self) -> bool:
        if self._own:
            return self._is_settled(self._own)
        problems = [supervisor.problem for supervisor in self._supervisors if supervisor.pipeline is None]
        lasting = [problem for problem in problems if problem and not isinstance(problem, UnavailableError)]
        if len(lasting) == len(self._supervisors):
            return True
        if (
            time.monotonic() > self._ends_at
            and not self._requests
            and not (any(pipeline.is_busy for pipeline in self._pipelines) or self._lanes.are_busy)
        ):
            return True
        self._active_at = max([self._active_at, *(pipeline.active_at for pipeline in self._pipelines)])
        idle = self._goal.idle_seconds
        quiet = time.monotonic() - self._active_at - self._flush_seconds  # a batch may still be gathering
        return idle is not None and not self._requests and quiet > idle

    @property
    def _pipelines(self) -> list[Pipeline]:
        return [supervisor.pipeline for supervisor in self._supervisors if supervisor.pipeline]

    def _problem(self, request: Request) -> SyncError | None:
        problems = [pipeline.progress.blockage(request) for pipeline in self._pipelines]
        if not request.goal.is_met_by(
            task.mapping for pipeline in self._pipelines for task in pipeline.tasks
        ):
            problems += [
                supervisor.problem for supervisor in self._supervisors if supervisor.pipeline is None
            ]
        return next(filter(None, problems), None)

    def _is_settled(self, request: Request) -> bool:
        return all(
            supervisor.pipeline.satisfies(request, with_share=request is self._own)
            if supervisor.pipeline
            else supervisor.has_failed(request)
            for supervisor in self._supervisors
        )

    def _serve_requests(self) -> None:
        for id, request in list(self._requests.items()):
            if self._is_settled(request):
                self._save_positions()
                self._queue.answer(id, str(self._problem(request) or ""))
                del self._requests[id]
        if time.monotonic() - self._polled_at > self._poll_seconds:
            self._polled_at = time.monotonic()
            self._requests = {
                id: self._requests.get(id) or Request(goal) for id, goal in self._queue.pending().items()
            }

    def _call_helpers(self) -> None:
        wanted = [pipeline.helpers_wanted for pipeline in self._pipelines]
        for endpoint, helpers in self._helpers.items():
            helpers.step(sum(each.get(endpoint, 0) for each in wanted))

    def _clean_up(self, *, ending: bool = False) -> None:
        for cleanup in self._cleanups:
            cleanup.run(ending=ending)

    def _save_positions(self) -> None:
        self._saved_at = time.monotonic()
        for target in self._targets.values():
            target.cache.save_positions()
        for supervisor in self._supervisors:
            supervisor.release_log()
