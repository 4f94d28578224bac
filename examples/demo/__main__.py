"""`make demo`, and with --live `make up`."""

import argparse
import contextlib
import re
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from examples.demo.dagster_service import DagsterService, DemoError
from examples.demo.shop import CHANGES, EXAMPLE, Contents, Shop
from harness.programs import SetupError
from harness.servers import HOST, MySqlServer, PostgresServer, free_port
from harness.waiting import wait_until

console = Console(markup=False, highlight=False, emoji=False)


def step(title, *details):
    console.print(f"\n{title}", style="bold", soft_wrap=True)
    for detail in details:
        console.print(f"  {detail}", soft_wrap=True)


def shown(value):
    """A hash is cut short, to leave room for both sides."""
    return "NULL" if value is None else re.sub(r"^([0-9a-f]{6})[0-9a-f]{58}$", r"\1…", str(value))


def drawn(title, contents):
    table = Table(*contents.columns, title=title, box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for row in contents.rows:
        table.add_row(*(shown(value) for value in row))
    return table


def show_side_by_side(source, target):
    grid = Table.grid(padding=(0, 2))
    for name, contents in source.items():
        copy = target.get(name, Contents(["(missing)"], []))
        grid.add_row(drawn(f"Expected {name}", contents), drawn(f"PostgreSQL ods.{name}", copy))
    console.print(grid)


def demonstrate(shop, dagster):
    step("Materializing the sync through Dagster.")
    run = dagster.run_job("materialize_shop")
    source, target = shop.source_tables(), shop.target_tables()
    if source != target:
        show_side_by_side(source, target)
        raise DemoError("The first copy differs from the source.")
    rows = sum(len(contents.rows) for contents in target.values())
    console.print(f"  Run {run[:8]} succeeded: PostgreSQL has {len(target)} tables and {rows} rows.")

    step("Changing the source.", *(f"{statement};" for statement in CHANGES))
    for statement in CHANGES:
        shop.change(statement)
    source = shop.source_tables()

    step("Waiting for the sensor's run to apply the changes.")
    run = wait_until(lambda: dagster.latest_run_of_sensor("watch_shop"), timeout=120)
    console.print(f"  The sensor watch_shop started run {run[:8]}.\n")
    with contextlib.suppress(TimeoutError):  # The tables below show what is missing.
        wait_until(lambda: shop.target_tables() == source, timeout=120)
    target = shop.target_tables()
    show_side_by_side(source, target)
    if source != target:
        raise DemoError("The target differs from the source.")
    step(
        "The target equals the source, with the new column `tier`, the new shard and the joined `open_orders`.",
        "Each `email` is the hash of the source's, and `price_history` has both prices of CUP-6.",
    )

    step("Reading the partitions of the asset ods.reviews from Dagster.")
    counts = Counter(f"{database}.{table}" for database, table, *_ in source["reviews"].rows)
    wait_until(lambda: dagster.partition_rows(["dw", "dw", "ods.reviews"]) == counts, timeout=120)
    for partition, count in counts.items():
        console.print(f"  {partition}: {count} {'row' if count == 1 else 'rows'}")

    step("Waiting for an automation condition to update revenue_by_product, a pandas asset downstream.")
    revenue = shop.revenue()
    wait_until(lambda: dagster.latest_figure(["revenue_by_product"], "total") == float(revenue), timeout=180)
    console.print(f"  Its total is {revenue}, as at the source.")


def trade_until_stopped(shop, dagster):
    step(
        "The shop now takes an order every second. Press Ctrl-C to stop and clean up.",
        f"Dagster  {dagster.url}",
        f"Source   mariadb --no-defaults -h {HOST} -P {shop.mysql.port} -u root shop",
        f"Target   psql -h {HOST} -p {shop.postgres.port} -U postgres dw",
        f"Project  {dagster.project}",
    )
    with contextlib.suppress(KeyboardInterrupt):
        while True:
            dagster.ensure_running()
            shop.take_an_order()
            time.sleep(1)


def main():
    parser = argparse.ArgumentParser(description="Sync a small shop from MariaDB to PostgreSQL.")
    parser.add_argument("--live", action="store_true", help="keep running, with traffic at the source")
    parser.add_argument("--port", type=int, help="the port of Dagster's UI; by default a free one")
    arguments = parser.parse_args()
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)

    step("Starting throwaway MariaDB and PostgreSQL servers, and loading the shop.")
    with (
        MySqlServer("mariadb") as mysql,
        PostgresServer() as postgres,
        tempfile.TemporaryDirectory(prefix="sync-demo-") as project,
    ):
        shop = Shop(mysql, postgres)
        shop.create()
        shop.write_project(Path(project))
        shop.create_result_tables(Path(project))
        script = (EXAMPLE / "syncs/shop.sql").read_text().splitlines()
        step("Starting `sync-project up` with this script, syncs/shop.sql:", *script)
        with DagsterService(Path(project), arguments.port or free_port()) as dagster:
            demonstrate(shop, dagster)
            if arguments.live:
                trade_until_stopped(shop, dagster)
            step("Stopping everything and removing its files.")


if __name__ == "__main__":
    try:
        main()
    except (DemoError, SetupError, TimeoutError) as error:
        sys.exit(f"The demo failed. {error}")
    except KeyboardInterrupt:
        sys.exit(130)
