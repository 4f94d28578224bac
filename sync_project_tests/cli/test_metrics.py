import socket
from contextlib import closing
from http.client import HTTPConnection

from prometheus_client.parser import text_string_to_metric_families

from harness.servers import HOST, free_port
from harness.waiting import wait_until
from sync_project_tests.cli.scratch import copy_of, run_command


def scrape(port):
    """The values by metric, sync and phase or check."""
    with closing(HTTPConnection(HOST, port)) as connection:
        connection.request("GET", "/metrics")
        families = text_string_to_metric_families(connection.getresponse().read().decode())
    return {
        (
            name.removeprefix("sync_project_"),
            labels["sync"],
            labels.get("phase") or labels.get("check"),
        ): value
        for family in families
        for name, labels, value, *_ in family.samples
    }


def test_a_run_serves_metrics_on_loopback_whatever_other_syncs_do(project):
    project.create_tables("a", "b")
    project.write("shop", copy_of("a"))
    assert project.run("run", "--once").returncode == 0
    project.write("typo", "CREATE TABEL x;")
    project.write("down", copy_of("b"), target_port=free_port())
    port = free_port()
    with project.started("run", "--metrics-port", str(port)) as process:
        wait_until(lambda: f"http://127.0.0.1:{port}/metrics" in process.said())
        wait_until(lambda: sum(name == "readable" for name, *_ in scrape(port)) == 3)
        found = scrape(port)
    assert process.returncode == 0
    assert [found["readable", sync, None] for sync in ("shop", "typo", "down")] == [1, 0, 0]
    assert ("running", "down", None) not in found
    assert [found[f"table_{name}", "shop", None] for name in ("rows", "changes_total")] == [2, 0]
    assert [found["table_phase", "shop", phase] for phase in ("following", "parked")] == [1, 0]
    assert found["table_check_passed", "shop", "not_parked"] == 1


def test_a_metrics_port_in_use_gets_a_plain_message(tmp_path):
    with socket.create_server((HOST, 0)) as taken:
        port = taken.getsockname()[1]
        result = run_command(tmp_path, "up", "--metrics-port", str(port))
    assert result.returncode == 1
    assert result.stderr.startswith(f"Cannot serve metrics on {HOST}:{port}: Address already in use.")
