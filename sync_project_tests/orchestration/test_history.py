from types import SimpleNamespace

import pytest

from sync_project.interfaces.reports import TableStatus
from sync_project.model.status import Phase
from sync_project.orchestration import history
from sync_project_tests.cli.mappings import mapping


@pytest.mark.parametrize(("tables", "reports"), [(5, 5 * 30), (20, 20 * 30), (200, 20 * 30)])
def test_half_an_hour_of_changes_is_reported_at_most_twenty_times_a_minute(monkeypatch, tables, reports):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(history, "time", SimpleNamespace(monotonic=lambda: clock.now))
    log, count = history.MaterializationLog(None, None), 0
    statuses = [TableStatus(mapping(f"db.t{n}", f"public.t{n}"), Phase.FOLLOWING) for n in range(tables)]
    for status in statuses:
        log.applied(status)
    for clock.now in range(0, 1800, 10):
        while event := log._next_event(ending=False):
            log.applied(*event.args)
            count += 1

    assert count == reports
