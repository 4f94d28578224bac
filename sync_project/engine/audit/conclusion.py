"""What follows from a turn's outcome: a repair, a finding, or the next range. All here is pure."""

from dataclasses import dataclass, replace

from sync_project.engine.audit.turn import Outcome
from sync_project.engine.compare.repair import Repair, repairs_for
from sync_project.engine.compare.verdicts import Verdict
from sync_project.model.audit import Audit, AuditSettings, Findings

_MOST_TRIES = 3
_MOST_NAMED = 3
_UNKNOWN_CAUSE = "a write that was not logged, or an edit in the target"
_HELD = (
    "A repair would delete most of the table, so it waits. If the source is right, run `sync-project resync` "
    "(in Dagster's launchpad, `full_refresh`)."
)


@dataclass(frozen=True)
class Conclusion:
    """With `again`, the same rows are compared once more, after any `repairs`. `event` is for the history."""

    audit: Audit
    again: bool = False
    repairs: tuple[Repair, ...] = ()
    event: str = ""


def conclude(audit: Audit, outcome: Outcome, tries: int, settings: AuditSettings, now: float) -> Conclusion:
    """`tries` counts the earlier turns at these rows."""
    assert audit.current is not None
    verdict, findings = outcome.verdict, audit.current.findings
    if outcome.onward and outcome.onward.whole:
        return Conclusion(replace(audit, current=replace(outcome.onward, findings=Findings())))
    is_wrong = bool(verdict.differences) or verdict.unreadable
    if not tries and (verdict.unreadable or verdict.undecided):  # a passing fault must not cost a new copy
        return Conclusion(audit, again=True)
    if is_wrong and settings.repairs and not outcome.empties and tries < _MOST_TRIES:
        cause = audit.current.doubt.reason if audit.current.doubt else _UNKNOWN_CAUSE
        why = f"{_told(verdict)} Likely cause: {cause}."
        is_new = why != audit.mended_why or not tries
        audit = replace(audit, mended=audit.mended + _count(verdict) * is_new, mended_why=why)
        return Conclusion(audit, True, tuple(repairs_for(verdict)), f"A comparison found: {why}" * is_new)
    findings = replace(
        findings,
        rows=findings.rows + verdict.rows,
        undecided=findings.undecided + verdict.pending_count,
        left_out=", ".join(verdict.left_out) or ("" if verdict.unreadable else verdict.problem),
        compared=not verdict.problem,
    )
    if is_wrong:
        findings = _left_wrong(findings, outcome, settings)
        if tries >= _MOST_TRIES:
            audit = replace(audit, mended=max(audit.mended - _count(verdict), 0))
    if outcome.onward:
        return Conclusion(replace(audit, current=replace(outcome.onward, findings=findings)))
    is_news = not audit.last or audit.last.difference != findings.difference
    return Conclusion(audit.ended(findings, now), event=findings.difference * is_news)


def _left_wrong(findings: Findings, outcome: Outcome, settings: AuditSettings) -> Findings:
    held, differing = settings.repairs and outcome.empties, findings.differing + _count(outcome.verdict)
    if held:
        fate = _HELD
    elif settings.repairs:
        fate = "A repair did not help. Look for a trigger or a narrowed column in the target."
    else:
        fate = (
            "'verify.repair' is false. `sync-project verify --repair` "
            "(in Dagster's launchpad, `repair`) mends it."
        )
    total = f" in {differing:,} row{'s' * (differing != 1)}" if differing else ""
    difference = f"It differs from its source{total}. {_told(outcome.verdict)} {fate}"
    return replace(findings, differing=differing, difference=difference, held=held)


def _count(verdict: Verdict) -> int:
    return len(verdict.differences) + verdict.unexamined


def _told(verdict: Verdict) -> str:
    named = "; ".join(str(each)[:200] for each in verdict.differences[:_MOST_NAMED])
    more = _count(verdict) - _MOST_NAMED
    return verdict.problem or f"Rows that differ: {named}{f'; and {more:,} more' * (more > 0)}."
