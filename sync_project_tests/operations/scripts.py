"""Scripts that any kind of target can run, and a look at what they keep there."""

from contextlib import closing, contextmanager

import pytest

from harness.syncing import numbers
from harness.waiting import wait_until
from sync_project_tests.contract.driving import SinkSync

SLOWLY = {"scan.incremental.snapshot.chunk.size": 20, "scan.snapshot.rows-per-second": 20}
_STATE = ("units", "tables", "checkpoints", "chunks", "history", "altered_values", "requests", "leases")


def on_every_target(quick=("postgres", "hologres", "starrocks", "mysql")):
    """The others are left to the long run."""
    kinds = [
        pytest.param(kind, marks=() if kind in quick else pytest.mark.long)
        for kind in ("postgres", "hologres", "starrocks", "mysql")
    ]
    return pytest.mark.parametrize("sink", kinds, indirect=True)


class AnySync(SinkSync):
    """Tables are filled by INSERT where the target takes that, so that there are tables of keys."""

    @property
    def inserts(self):
        return "inserts" in self.target.can

    def create(self, *tables, rows=3):
        for table in tables:
            definition = f"CREATE TABLE {table} (id INT PRIMARY KEY, v INT)"
            self.source.execute(f"{definition}; INSERT INTO {table} SELECT n, n FROM {numbers(rows)}")
            if self.inserts:
                self.target.execute(definition)
        return self

    def of(self, *tables, where="", **options):
        form = (
            f"INSERT INTO {{0}} SELECT * FROM {{1}} {where};"
            if self.inserts
            else "CREATE TABLE {} AS TABLE {};"
        )
        return self.write("".join(form.format(t, f"src.{self.source.name}.{t}") for t in tables), **options)

    @contextmanager
    def connected(self):
        with closing(self.plan.targets[0].connect()) as target:
            yield target

    def stages(self):
        with self.connected() as target:
            return target.stages()

    @contextmanager
    def copying(self):
        """A worker in the middle of a slow copy. Yields the stage, which it leaves behind."""
        before = self.stages()
        with self.following():
            (stage,) = wait_until(lambda: self.stages() - before)
            yield stage

    def kept(self):
        """The kinds of state that the target has."""
        kind = self.target.catalog["type"]
        if kind == "starrocks":
            return {kind for (kind,) in self.target.execute("SELECT kind FROM _sync_state")} - {"format"}
        prefix = "_sync_" if kind == "mysql" else "_sync."
        return {name for name in _STATE if self.target.execute(f"SELECT 1 FROM {prefix}{name}")}
