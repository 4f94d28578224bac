"""Follows docs/dbt.md with the real dg, dagster-dbt and dbt. `make test-dbt` runs it."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from harness.servers import CDC_PASSWORD, HOST
from sync_project_tests.cli.scratch import environment

MANUAL = Path(__file__).parents[2] / "docs/dbt.md"
COMMENT = "Not {{ 1 + 1 }}, {% this %} or {# that #}"


def steps_as_shell(text):
    """A block that is not shell is a file, whose first line is a comment with its path."""
    for language, block in re.findall(r"```(\w+)\n(.*?)```", text, re.DOTALL):
        if language == "sh":
            yield re.sub(r"(?m)^pip install .*", "", block)
        else:
            path = block.split()[1]
            yield f"mkdir -p {Path(path).parent}; printf %s {shlex.quote(block)} > {path}"


@pytest.mark.timeout(900)
def test_the_manuals_steps_build_a_model_from_a_synced_table(tmp_path, mariadb_source, target):
    source, root = mariadb_source, tmp_path / "analytics"
    source.execute(
        "CREATE TABLE orders (id INT PRIMARY KEY, status TEXT COMMENT %s) COMMENT 'Sales'", [COMMENT]
    )
    source.execute("INSERT INTO orders VALUES (1, 'paid'), (2, 'paid'), (3, 'new')")
    steps = "\n".join(steps_as_shell(adapted(MANUAL.read_text(), source, target)))
    (home := tmp_path / "home").mkdir()
    (home / "dagster.yaml").write_text("telemetry: {enabled: false}")
    variables = {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": str(root / "src"),  # This stands in for installing the new project.
        "DAGSTER_HOME": str(home),
        "DAGSTER_DG_UPDATE_CHECK_ENABLED": "0",
        "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
        "COLUMNS": "200",
    }
    done = subprocess.run(
        ["bash", "-exc", f"{steps}\ndg list defs --json > defs.json"],
        cwd=tmp_path,
        env=environment() | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-6000:]

    assert target.execute("SELECT * FROM marts.orders_by_status ORDER BY 1") == [("new", 1), ("paid", 2)]
    assert re.search("SyncProjectComponent.*Keeps a warehouse", done.stdout)
    assets = {each["asset_key"]: each for each in json.loads((root / "defs.json").read_text())["assets"]}
    assert {key: each["dependency_keys"] for key, each in assets.items()} == {
        "shop/orders": [],
        "dw/ods.orders": ["shop/orders"],
        "orders_by_status": ["dw/ods.orders"],
    }
    (orders,) = json.loads((root / "transform/target/manifest.json").read_text())["sources"].values()
    assert orders["description"] == "Sales"
    assert {name: each["description"] for name, each in orders["columns"].items()} == {
        "id": "",
        "status": COMMENT,
    }


def adapted(text, source, target):
    for theirs, ours in {
        "db1": HOST,
        "dw1": HOST,
        "'3306'": f"'{source.server.port}'",
        "5432'": f"{target.server.port}'",
        "5432,": f"{target.server.port},",
        "cdc-password": CDC_PASSWORD,
        "etl": "postgres",
        "= 'shop'": f"= '{source.name}'",
        "shop.shop": f"shop.{source.name}",
        "= 'dw'": f"= '{target.name}'",
        "dw.dw": f"dw.{target.name}",
        "dbname: dw": f"dbname: {target.name}",
    }.items():
        text = text.replace(theirs, ours)
    return text
