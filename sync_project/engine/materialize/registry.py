"""The materializer for each kind of statement."""

from collections.abc import Mapping

from sync_project.engine.materialize.history.materializer import HistoryMaterializer
from sync_project.engine.materialize.insert.materializer import InsertMaterializer
from sync_project.engine.materialize.materializer import Materializer
from sync_project.engine.materialize.mirror.materializer import MirrorMaterializer
from sync_project.engine.state.lifecycle import SourceDropped, Stopped
from sync_project.engine.tasks.task import TableTask
from sync_project.interfaces.plan import TableMapping
from sync_project.model.settings import Materialization

_MATERIALIZERS: Mapping[Materialization, type[Materializer]] = {
    Materialization.MIRROR: MirrorMaterializer,
    Materialization.HISTORY: HistoryMaterializer,
    Materialization.INSERT: InsertMaterializer,
}


def materializer_of(mapping: TableMapping) -> Materializer:
    return _MATERIALIZERS[mapping.settings.materialization](mapping)


def retire(task: TableTask) -> None:
    """Its source table is gone."""
    if task.forbids_changes and not task.state.lifecycle.interruption.requested:
        task.apply(Stopped("the source table was dropped or renamed"))
        return
    with task.cache.transaction():
        task.apply(SourceDropped(keeps_rows=not materializer_of(task.mapping).remove_rows(task)))
