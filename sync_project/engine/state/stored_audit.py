"""A task's audit as it is stored in JSON."""

from sync_project.model.audit import Audit, Doubt, Findings, Pass
from sync_project.model.stored_schemas import Json


def audit_json(audit: Audit) -> Json:
    current = audit.current
    return {
        "covered_at": audit.covered_at,
        "compared_at": audit.compared_at,
        "equal_at": audit.equal_at,
        "last": audit.last and _findings_json(audit.last),
        "pass": current
        and {
            "began_at": current.began_at,
            "doubt": _doubt_json(current.doubt),
            "source_bound": current.source_bound,
            "target_key": current.target_key,
            "whole": current.whole,
            "findings": _findings_json(current.findings),
            "worked_at": current.worked_at,
        },
        "doubt": _doubt_json(audit.doubt),
        "settled_at": audit.settled_at,
        "mended": audit.mended,
        "mended_why": audit.mended_why,
        "needs_recheck": audit.needs_recheck,
    }


def read_audit(stored: Json) -> Audit:
    current = stored["pass"]
    return Audit(
        stored["covered_at"],
        stored["compared_at"],
        stored["equal_at"],
        stored["last"] and _read_findings(stored["last"]),
        current
        and Pass(
            current["began_at"],
            _read_doubt(current["doubt"]),
            current["source_bound"],
            current["target_key"],
            current["whole"],
            _read_findings(current["findings"]),
            current["worked_at"],
        ),
        _read_doubt(stored["doubt"]),
        stored["settled_at"],
        stored["mended"],
        stored["mended_why"],
        stored["needs_recheck"],
    )


def _doubt_json(doubt: Doubt | None) -> Json | None:
    return {"reason": doubt.reason, "since": doubt.since} if doubt else None


def _read_doubt(stored: Json | None) -> Doubt | None:
    return Doubt(stored["reason"], stored["since"]) if stored else None


def _findings_json(findings: Findings) -> Json:
    return {
        "rows": findings.rows,
        "seconds": findings.seconds,
        "differing": findings.differing,
        "difference": findings.difference,
        "held": findings.held,
        "undecided": findings.undecided,
        "left_out": findings.left_out,
        "compared": findings.compared,
    }


def _read_findings(stored: Json) -> Findings:
    keys = ("rows", "seconds", "differing", "difference", "held", "undecided", "left_out", "compared")
    return Findings(*(stored[key] for key in keys))
