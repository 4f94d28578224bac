"""Every use of Dagster's private API. Check this module when Dagster is upgraded."""

import multiprocessing.forkserver
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from collections.abc import Set as AbstractSet
from pathlib import Path
from typing import NamedTuple

import dagster as dg
from dagster._core.definitions.asset_checks.asset_check_evaluation import (
    AssetCheckEvaluationTargetMaterializationData,
)
from dagster._core.storage.asset_check_execution_record import (
    COMPLETED_ASSET_CHECK_EXECUTION_RECORD_STATUSES as _EVALUATED,
)
from dagster._record import copy
from dagster.components.utils.translation import TranslationFn as TranslationFn
from dagster.components.utils.translation import TranslationFnResolver as TranslationFnResolver

from sync_project.orchestration.names import slot

_RUN_MODULES = (
    "dagster._cli",
    "dagster._grpc.impl",
    "dagster._core.storage.event_log",
    "dagster._core.storage.runs",
    "dagster._core.storage.schedules",
    "upath",
)


class StoredCheck(NamedTuple):
    run_id: str
    status: str  # PLANNED, SUCCEEDED or FAILED
    created_at: float
    evaluated_at: float | None
    evaluation: dg.AssetCheckEvaluation | None

    def is_about(self, made: dg.EventLogEntry | None) -> bool:
        """Dagster's rule for whether the UI shows a result, given the asset's last materialization."""
        if self.evaluation is None:
            return False
        if made is None or made.run_id == self.run_id:
            return True
        target = self.evaluation.target_materialization_data
        return target.timestamp == made.timestamp if target else made.timestamp < self.created_at


def check_step(
    name: str,
    specs: Sequence[dg.AssetCheckSpec],
    resources: AbstractSet[str],
    evaluate: Callable[..., Iterator[dg.AssetCheckResult]],
) -> dg.AssetChecksDefinition:
    """As `multi_asset_check(can_subset=True)`, which takes the tables `a-b` and `a_b` for one."""
    slots = {key: slot(key) for key in {spec.asset_key for spec in specs}}
    outputs = {f"{slots[spec.asset_key]}_{spec.name}": spec for spec in specs}
    inputs = {slots[spec.asset_key]: spec.asset_key for spec in specs}
    step = dg.op(
        name=name,
        ins=dict.fromkeys(inputs, dg.In(dg.Nothing)),
        out=dict.fromkeys(outputs, dg.Out(dg.Nothing, is_required=False)),
        required_resource_keys=resources,
    )(evaluate)
    return dg.AssetChecksDefinition.create(  # type: ignore[no-any-return]
        keys_by_input_name=inputs, node_def=step, check_specs_by_output_name=outputs, can_subset=True
    )


def latest_check_results(
    instance: dg.DagsterInstance, keys: Iterable[dg.AssetCheckKey]
) -> Mapping[dg.AssetCheckKey, StoredCheck]:
    records = instance.event_log_storage.get_latest_asset_check_execution_by_key(list(keys))
    return {
        key: StoredCheck(
            each.run_id,
            each.status.value,
            each.create_timestamp,
            each.event and each.event.timestamp,
            each.evaluation if each.status in _EVALUATED else None,
        )
        for key, each in records.items()
    }


def last_evaluations(
    instance: dg.DagsterInstance, latest: Mapping[dg.AssetCheckKey, StoredCheck]
) -> Mapping[dg.AssetCheckKey, dg.AssetCheckEvaluation | None]:
    """Looks past the runs that have planned a check and given no result."""
    return {
        key: each.evaluation or next(iter(recent_evaluations(instance, key, 1)), None)
        for key, each in latest.items()
    }


def recent_evaluations(
    instance: dg.DagsterInstance, key: dg.AssetCheckKey, count: int
) -> list[dg.AssetCheckEvaluation]:
    """The last comes first. A run's result has the place of the moment when the run planned it."""
    records = instance.event_log_storage.get_asset_check_execution_history(key, count, status=_EVALUATED)
    return [each.evaluation for each in records if each.evaluation]


def assets_of_run(context: dg.OpExecutionContext) -> AbstractSet[dg.AssetKey]:
    """Returns the assets that any step of the run materializes."""
    return context.job_def.asset_layer.selected_asset_keys


def about_latest_materialization(
    instance: dg.DagsterInstance, result: dg.AssetCheckEvaluation
) -> dg.AssetCheckEvaluation:
    """Without this Dagster goes by the time of the result, which SQLite keeps in whole seconds."""
    assets = instance.get_asset_records([result.asset_key])
    made = next((each.asset_entry.last_materialization_record for each in assets), None)
    target = made and AssetCheckEvaluationTargetMaterializationData(
        storage_id=made.storage_id, run_id=made.run_id, timestamp=made.timestamp
    )
    return copy(result, target_materialization_data=target)


def report_check_in_run(
    instance: dg.DagsterInstance, run: dg.DagsterRun, result: dg.AssetCheckEvaluation
) -> None:
    kind = dg.DagsterEventType.ASSET_CHECK_EVALUATION.value
    instance.report_dagster_event(dg.DagsterEvent(kind, run.job_name, event_specific_data=result), run.run_id)


def component_at(folder: Path) -> dg.Component:
    return dg.ComponentTree.for_project(folder).load_component(folder)


def check_keys(context: dg.SensorEvaluationContext) -> Iterable[dg.AssetCheckKey]:
    return context.repository_def.asset_graph.asset_check_keys if context.repository_def else ()


def latest_materializations(
    instance: dg.DagsterInstance, keys: Iterable[dg.AssetKey]
) -> Mapping[dg.AssetKey, dg.EventLogEntry | None]:
    return instance.get_latest_materialization_events(keys)


def latest_partition_events(instance: dg.DagsterInstance, key: dg.AssetKey) -> list[int]:
    """Returns the storage id of each partition's last materialization."""
    kind = dg.DagsterEventType.ASSET_MATERIALIZATION
    return list(instance.get_latest_storage_id_by_partition(key, kind).values())


def log_event(context: dg.OpExecutionContext, event: dg.AssetMaterialization | dg.AssetObservation) -> None:
    context.log_event(event)
    # The event is stored by now. Dagster would also keep it in memory until the op ends.
    list(context.consume_events())


def tag_run(instance: dg.DagsterInstance, run_id: str, key: str, value: str) -> None:
    """This also renews the run's update time."""
    instance.add_run_tags(run_id, {key: value})


def end_dead_run(instance: dg.DagsterInstance, run: dg.DagsterRun, message: str) -> None:
    if run.status is dg.DagsterRunStatus.CANCELING:
        instance.report_run_canceled(run, message)
    else:
        instance.report_run_failed(run, message)


def delete_run(instance: dg.DagsterInstance, run_id: str) -> None:
    instance.compute_log_manager.delete_logs(prefix=[run_id])
    instance.delete_run(run_id)
    # On SQLite each run has a file, which Dagster empties and leaves at its full size.
    if path_for_shard := getattr(instance.event_log_storage, "path_for_shard", None):
        for suffix in ("", "-wal", "-shm"):
            Path(path_for_shard(run_id) + suffix).unlink(missing_ok=True)


def is_in_this_location(context: dg.SensorEvaluationContext, run: dg.DagsterRun) -> bool:
    """Another code location may have a job of the same name."""
    ours, theirs = context.code_location_origin, run.remote_job_origin
    return ours is None or theirs is None or ours.location_name == theirs.location_name


def sensor_threads(instance: dg.DagsterInstance) -> int:
    """How many ticks the daemon has under way at once, at the least."""
    settings = instance.get_sensor_settings()
    return int(settings.get("num_workers") or 4) if settings.get("use_threads") else 1


def is_stopped(context: dg.SensorEvaluationContext, sensor: str) -> bool:
    states = context.instance.all_instigator_state()
    return any(state.instigator_name == sensor and not state.is_running for state in states)


def fork_runs_after_importing(module: str) -> None:
    """In a code server. It would start each run as a new interpreter, whose imports take over a second."""
    from dagster._grpc.server import DagsterApiServer

    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([*_RUN_MODULES, module])
    # The server has set this attribute on itself by now, and a property of its class goes before that.
    setattr(DagsterApiServer, "_mp_ctx", property(lambda _: context, lambda *_: None))  # noqa: B010
    multiprocessing.forkserver.ensure_running()


def code_reloader(context: dg.SensorEvaluationContext, timeout: int) -> Callable[[], object] | None:
    """The tick's own code server starts a new process, which the UI and the daemon notice. Runs go on."""
    connect = getattr(context.code_location_origin, "create_client", None)
    return (lambda: connect().reload_code(timeout=timeout)) if connect else None
