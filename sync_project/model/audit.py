"""The rolling comparison of a table with its source: its options, and what is known from it."""

from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class AuditSettings:
    """`interval` is in seconds, and None if only doubts lead to comparisons. `budget` is a share of the time."""

    interval: float | None = 86_400.0
    budget: float = 0.05
    repairs: bool = True


@dataclass(frozen=True)
class Doubt:
    """Something may have changed the source's rows, and the log does not tell."""

    reason: str
    since: float


@dataclass(frozen=True)
class Findings:
    """What a pass has met. `seconds` is the work that it has cost.

    `differing` rows were left as they are, and `difference` says which and why. If they are `held`, mending them
    would delete most of the table. `undecided` rows kept changing. `left_out` says what cannot be compared.
    """

    rows: int = 0
    seconds: float = 0.0
    differing: int = 0
    difference: str = ""
    held: bool = False
    undecided: int = 0
    left_out: str = ""
    compared: bool = True

    @property
    def is_equal(self) -> bool:
        return self.compared and not (self.difference or self.undecided)


@dataclass(frozen=True)
class Pass:
    """One way through a table, which settles the `doubt` that was open when it began.

    It goes on above `source_bound` at the source and above `target_key` in the target, or takes the table `whole`.
    """

    began_at: float
    doubt: Doubt | None = None
    source_bound: str | None = None
    target_key: str = ""
    whole: bool = False
    findings: Findings = field(default_factory=Findings)
    worked_at: float = 0.0


@dataclass(frozen=True)
class Audit:
    """Every row has been compared or copied since `covered_at`. Times are 0 for never.

    `last` is of the pass that ended at `compared_at`, unless a new copy has come since. `doubt` waits for the next
    pass, and `settled_at` is when one last settled a doubt. If that took a copy, it is when the budget has paid for it.
    `mended` counts rows, and `mended_why` is about the last.
    It `needs_recheck` once someone has acted on a difference that was left.
    """

    covered_at: float = 0.0
    compared_at: float = 0.0
    equal_at: float = 0.0
    last: Findings | None = None
    current: Pass | None = None
    doubt: Doubt | None = None
    settled_at: float = 0.0
    mended: int = 0
    mended_why: str = ""
    needs_recheck: bool = False

    @property
    def doubts(self) -> set[Doubt]:
        return {doubt for doubt in (self.doubt, self.current and self.current.doubt) if doubt}

    @property
    def difference(self) -> str:
        """What is known to be wrong in the target."""
        return (self.current.findings.difference if self.current else "") or (
            self.last.difference if self.last else ""
        )

    @property
    def is_held(self) -> bool:
        return self.last is not None and self.last.held

    def doubted(self, reason: str, now: float) -> "Audit":
        """Doubts merge into the one that is waiting."""
        return self if self.doubt else replace(self, doubt=Doubt(reason, now))

    def begun(self, now: float) -> "Audit":
        """It takes the place of a pass that is under way."""
        doubt = min(self.doubts, key=lambda each: each.since, default=None)
        return replace(self, current=Pass(now, doubt), doubt=None)

    def ended(self, findings: Findings, now: float) -> "Audit":
        assert self.current is not None
        return replace(
            self,
            covered_at=self.current.began_at,
            compared_at=now,
            equal_at=now if findings.is_equal else self.equal_at,
            last=findings,
            needs_recheck=False,
            current=None,
            settled_at=now if self.current.doubt else self.settled_at,
        )

    def acted_on(self, now: float) -> "Audit":
        return replace(self.begun(now), needs_recheck=True) if self.difference else self

    def without_findings(self) -> "Audit":
        doubt = min(self.doubts, key=lambda each: each.since, default=None)
        return replace(self, last=None, current=None, doubt=doubt, mended_why="")

    def copied(self, now: float) -> "Audit":
        """For a snapshot that begins now. It proves nothing, but it ends all doubts and differences."""
        settled_at = max(now, self.settled_at) if self.doubts else self.settled_at
        # A copy that a recheck has led to is not rechecked, or one that does not help would recur without end.
        recheck = bool(self.difference) or (self.needs_recheck and self.current is None)
        return replace(
            self,
            covered_at=now,
            last=None,
            current=None,
            doubt=None,
            settled_at=settled_at,
            needs_recheck=recheck,
        )
