import inspect
import re
from importlib.util import find_spec
from pathlib import Path

import dagster as dg
import pytest
from dagster._core.definitions.assets.graph.base_asset_graph import BaseAssetGraph
from dagster._core.remote_origin import GrpcServerCodeLocationOrigin
from dagster._core.storage.compute_log_manager import ComputeLogManager
from dagster._core.storage.event_log import EventLogStorage, SqliteEventLogStorage
from dagster._grpc.client import DagsterGrpcClient
from dagster._grpc.server import DagsterApiServer

from sync_project import orchestration
from sync_project.orchestration import internals

PRIVATE = {
    "create": dg.AssetChecksDefinition,
    "asset_check_keys": BaseAssetGraph,
    "get_latest_asset_check_execution_by_key": EventLogStorage,
    "get_asset_check_execution_history": EventLogStorage,
    "asset_layer": dg.JobDefinition,
    "path_for_shard": SqliteEventLogStorage,
    "delete_logs": ComputeLogManager,
    "consume_events": dg.OpExecutionContext,
    "code_location_origin": dg.SensorEvaluationContext,
    "remote_job_origin": dg.DagsterRun,
    "create_client": GrpcServerCodeLocationOrigin,
    "reload_code": DagsterGrpcClient,
    **dict.fromkeys(("event_log_storage", "compute_log_manager", "add_run_tags"), dg.DagsterInstance),
    **dict.fromkeys(("report_dagster_event", "report_run_failed", "report_run_canceled"), dg.DagsterInstance),
    **dict.fromkeys(("get_sensor_settings", "all_instigator_state"), dg.DagsterInstance),
    "get_latest_materialization_events": dg.DagsterInstance,
    "get_latest_storage_id_by_partition": dg.DagsterInstance,
}


@pytest.mark.parametrize("name", PRIVATE)
def test_private_api_is_still_there_and_only_one_module_uses_it(name):
    modules = Path(orchestration.__file__).parent.rglob("*.py")
    users = [path.name for path in modules if re.search(rf'[."]{name}\b(?!_)', path.read_text())]

    assert hasattr(PRIVATE[name], name)
    assert users == ["internals.py"]


def test_a_code_server_still_starts_runs_in_the_way_that_up_replaces():
    assert "self._mp_ctx.Process(" in inspect.getsource(DagsterApiServer.StartRun)
    assert all(map(find_spec, internals._RUN_MODULES))
