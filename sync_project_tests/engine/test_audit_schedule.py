"""When tables are compared, and at what cost."""

import json
import math

import pytest

from sync_project.engine.audit.schedule import Budget, due_at, is_owed, shortfall
from sync_project.engine.state.stored_audit import audit_json, read_audit
from sync_project.model.audit import Audit, AuditSettings, Findings

DAILY, OFF = AuditSettings(), AuditSettings(interval=None)
COPIED = Audit().copied(1000)


def test_a_pass_is_due_before_the_interval_since_the_last_began_is_over():
    compared = COPIED.begun(50_000).ended(Findings(), 60_000)

    assert due_at(COPIED, DAILY) == 1000 + 43_200
    assert due_at(compared, DAILY) == 50_000 + 77_760
    assert due_at(compared, OFF) == due_at(compared.begun(70_000), OFF) == math.inf


def test_doubts_merge_and_one_that_comes_during_a_pass_outlasts_it():
    doubted = COPIED.doubted("first", 2000).doubted("second", 2001)
    settled = doubted.begun(2002).doubted("third", 2003).ended(Findings(), 2004)

    assert [doubt.reason for doubt in doubted.doubts] == ["first"] and due_at(doubted, OFF) == 0
    assert [doubt.reason for doubt in settled.doubts] == ["third"] and due_at(settled, OFF) == 2064
    assert is_owed(doubted, doubted.begun(2002)) and not is_owed(doubted, settled)


@pytest.mark.parametrize(
    "findings", [Findings(undecided=1), Findings(difference="x"), Findings(compared=False)]
)
def test_only_a_pass_that_cleared_every_row_proves_equality(findings):
    assert COPIED.equal_at == COPIED.begun(2000).ended(findings, 2001).equal_at == 0
    assert COPIED.begun(2000).ended(Findings(), 2001).equal_at == 2001


def test_work_keeps_to_its_share_of_the_time_and_idleness_saves_up_little():
    budget, now, work = Budget(0.05, 1, 0), 10_000.0, 0.0
    while now < 11_000:
        if not budget.is_spent(now):
            work += 0.25
            budget.spend(0.25, now + 0.25)
        now += 0.25

    assert 49 <= work <= 51.5


def test_a_shortfall_names_the_settings_that_would_do():
    measured = COPIED.begun(0).ended(Findings(rows=10**9, seconds=7200), 1)

    assert shortfall(DAILY, [(COPIED, 10**6)], None) == shortfall(OFF, [(measured, 10**9)], None) == ""
    assert "'45 h', or 'verify.budget' to '10%'" in shortfall(DAILY, [(measured, 10**9)], None)
    assert shortfall(DAILY, [(COPIED, 10**6)], 10).endswith("'verify.interval' to '31 h'.")


def test_an_audit_is_stored_whole():
    findings = Findings(1, 2.0, 3, "difference", True, 4, "left out", False)
    audit = COPIED.doubted("a", 1).begun(2).ended(findings, 3).doubted("b", 4).begun(5).doubted("c", 6)

    assert read_audit(json.loads(json.dumps(audit_json(audit)))) == audit
