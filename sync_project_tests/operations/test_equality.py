import time
from dataclasses import replace

import pytest

from sync_project.interfaces.plan import Schedules
from sync_project.interfaces.reports import TableStatus
from sync_project.model.audit import Audit, AuditSettings, Findings
from sync_project.model.status import Phase
from sync_project.operations.equality import all_equal, equality, proven_equal_at

DAY = 86_400


def copied(days_ago=0):
    return Audit().copied(time.time() - days_ago * DAY)


def compared(days_ago=0, **findings):
    at = time.time() - days_ago * DAY
    return copied(days_ago).begun(at).ended(Findings(rows=7, **findings), at)


def status(audit, phase=Phase.FOLLOWING):
    return TableStatus(None, phase, audit=audit)


def outcome(audit, schedules=None, shortfall=""):
    found = equality(status(audit), schedules or Schedules(), shortfall)
    return found and ("passes" if found.passed else "fails" if found.severe else "warns", found.message)


@pytest.mark.parametrize(
    ("audit", "expected", "words"),
    [
        (compared(1.5), "passes", "7 rows"),
        (compared(left_out="seen_at"), "passes", "Left out: seen_at."),
        (compared().doubted("the source crashed", 0), "passes", "until it is compared: the source crashed."),
        (compared(undecided=2), "warns", "2 rows that kept changing"),
        (compared(2.5), "warns", "overdue"),
        (copied(2.5), "warns", "not been compared since it was copied"),
        (compared(2.5, difference="It differs."), "fails", "It differs."),
    ],
)
def test_what_a_stored_comparison_comes_to(audit, expected, words):
    result, message = outcome(audit)
    assert result == expected and words in message


@pytest.mark.parametrize(
    "audit", [copied(), compared().copied(time.time()), compared(compared=False, left_out="Events.")]
)
def test_what_was_not_compared_is_not_called_equal(audit):
    assert outcome(audit) is None and proven_equal_at(audit) is None


def test_a_table_is_only_overdue_if_a_run_should_have_compared_it():
    assert outcome(compared(9), Schedules(audit=AuditSettings(interval=None)))[0] == "passes"
    far_off = f"0 0 1 {(time.gmtime().tm_mon + 5) % 12 + 1} *"
    assert outcome(compared(9), Schedules(materialize=far_off))[0] == "passes"
    assert outcome(compared(9), Schedules(materialize="0 0 * * *"))[0] == "warns"


def test_shards_are_equal_only_when_each_was_compared():
    shard = status(compared())
    passes = [equality(shard, Schedules())] * 2
    assert all_equal([shard, shard, status(copied())], passes) is None
    found = all_equal([shard, shard, replace(shard, phase=Phase.RETIRED)], passes)
    assert found.passed and found.figures["rows"] == 14 and "Left out: 1" in found.message
