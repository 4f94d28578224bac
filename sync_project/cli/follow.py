"""Runs that go on until a signal, and keep up with edits to their scripts."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path

from sync_project.cli.output import complain, say
from sync_project.cli.progress import Reporter, reporters
from sync_project.cli.signals import catching_signals
from sync_project.cli.worker import Worker
from sync_project.interfaces.plan import SyncPlan
from sync_project.interfaces.reports import Goal
from sync_project.model.errors import SyncError
from sync_project.planning import Project

POLL_SECONDS = 1.0
RETRY_SECONDS = 60.0


class _Follower:
    """Keeps one script's sync running."""

    def __init__(self, project: Project, script: Path, reporter: Callable[[str], Reporter]) -> None:
        self._project = project
        self._script = script
        self._reporter = reporter
        self._worker: Worker | None = None
        self._started_at = 0.0
        self._last_reading: str | None = None
        self._last_error = ""

    @property
    def running(self) -> bool:
        return self._worker is not None and self._worker.is_alive()

    @property
    def failed(self) -> bool:
        return not self.running and not (self._worker and self._worker.stop.is_set())

    def poll(self) -> None:
        """Read the script again. An editor may be half way through saving, so act on two equal readings."""
        try:
            plan = self._project.plan(self._script)
            reading = plan.fingerprint
        except SyncError as error:
            plan, reading = None, str(error)
        steady = self._last_reading in (None, reading)
        self._last_reading = reading
        if not steady:
            return
        if plan:
            self._last_error = ""
            self._keep_running(plan)
        elif not self._script.exists() and self._worker:
            self.stop(f"{self._script.stem}: The script is gone, so its sync stops.")
        elif reading != self._last_error:
            self._last_error = reading
            complain(reading + (" The sync goes on as it was." if self.running else ""))

    def stop(self, message: str = "") -> None:
        if self._worker and not self._worker.stop.is_set():
            self._worker.stop.set()
            if message:
                say(message)

    def _keep_running(self, plan: SyncPlan) -> None:
        if self._worker and self._worker.plan.fingerprint != plan.fingerprint:
            self.stop(f"{plan.name}: The script has changed, so its sync starts again.")
        resting = self._worker and self.failed and time.monotonic() - self._started_at < RETRY_SECONDS
        if self.running or resting:
            return
        say(f"{plan.name}: Following the source until stopped.")
        self._worker = Worker(plan, Goal(follow=True), self._reporter(plan.name))
        self._started_at = time.monotonic()
        self._worker.start()


def follow(project: Project, scripts: Sequence[Path], *, take_new_scripts: bool) -> int:
    """Return the exit code: 0 after a signal, and 1 as soon as every sync has failed."""
    followers: dict[Path, _Follower] = {}
    with catching_signals() as interruption, reporters() as reporter:
        try:
            while not interruption.signal:
                for script in project.scripts() if take_new_scripts else scripts:
                    if script not in followers:
                        followers[script] = _Follower(project, script, reporter)
                for follower in followers.values():
                    follower.poll()
                if all(follower.failed for follower in followers.values()):
                    return 1
                next_look = time.monotonic() + POLL_SECONDS
                while time.monotonic() < next_look and not interruption.signal:
                    time.sleep(0.05)
        finally:
            for follower in followers.values():
                follower.stop()
            while any(follower.running for follower in followers.values()):
                time.sleep(0.02)
    return 0
