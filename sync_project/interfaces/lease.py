"""The right to write for one sync. Once another worker has taken it, every transaction fails."""

from collections.abc import Collection
from typing import Protocol, runtime_checkable

from sync_project.model.schema import TableName
from sync_project.model.status import Holder


class Lease(Protocol):
    def acquire(self, lease: str, holder: str) -> bool:
        """Takes the lease unless a live worker has it. One that is dead or frozen is fenced."""

    def claim(self, tables: Collection[TableName]) -> dict[TableName, str]:
        """Puts tables under the lease. Returns those that other live workers write, with the workers' names."""

    def holder(self, lease: str) -> Holder | None: ...

    def erase(self) -> None:
        """Leaves no record of the lease once the sink is closed. Nothing may be written after this."""


@runtime_checkable
class RevocableLease(Protocol):
    """The lease of a sink that `takes_helpers`."""

    def revoke(self, lease: str) -> None:
        """Ends another worker's lease, alive or not. Once this returns, none of its transactions can commit."""
