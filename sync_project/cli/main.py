"""The commands and their arguments. Each imports its work late, so that starting stays fast."""

import sys
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from sync_project.cli.formats import Format
from sync_project.cli.output import complain, say
from sync_project.model.errors import SyncError
from sync_project.startup import collect_less_often, load_arrow_without

if TYPE_CHECKING:
    from sync_project.planning import Project

app = typer.Typer(
    help="Keep a warehouse equal to MySQL. The project is the working directory, or SYNC_PROJECT_DIR.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # Typer's tracebacks can show local variables, including passwords.
    context_settings={"help_option_names": ["-h", "--help"]},
)

Scripts = Annotated[
    list[str] | None,
    typer.Argument(metavar="[SCRIPT]...", help="Names or paths of scripts. By default, all of syncs/."),
]
MetricsPort = Annotated[
    int | None, typer.Option(min=1, max=65535, metavar="PORT", help="Serve Prometheus metrics on this port.")
]
MetricsHost = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Serve them on this address instead of 127.0.0.1.")
]


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say(f"sync-project {version('sync-project')}")
        raise typer.Exit


@app.callback()
def _global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def init(directory: Annotated[Path, typer.Argument(metavar="DIR")] = Path()) -> None:
    """Write a project with a commented example. Files that exist are kept."""
    from sync_project.cli.scaffold import write_project

    write_project(directory)


@app.command()
def up(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port of the UI.")] = 3000,
    metrics_port: MetricsPort = None,
    metrics_host: MetricsHost = None,
) -> None:
    """Start Dagster's UI and daemon on 127.0.0.1, and keep every sync current."""
    from sync_project.cli.up import serve

    project = _project()
    with _metrics(project, None, metrics_host, metrics_port):
        serve(project, port)


@app.command()
def run(
    scripts: Scripts = None,
    once: Annotated[bool, typer.Option("--once", help="Exit when the target is up to date.")] = False,
    metrics_port: MetricsPort = None,
    metrics_host: MetricsHost = None,
) -> None:
    """Copy the tables and follow their changes, without Dagster."""
    load_arrow_without("pandas", "numpy")
    from sync_project.cli.follow import follow
    from sync_project.cli.once import run_once

    project, paths = _project_and_scripts(scripts)
    with _metrics(project, paths if scripts else None, metrics_host, metrics_port):
        code = run_once(project, paths) if once else follow(project, paths, take_new_scripts=not scripts)
    raise typer.Exit(code)


@app.command()
def check(scripts: Scripts = None) -> None:
    """Test log-ins, grants and binlog settings, and print the plan. Writes nothing."""
    from sync_project.cli.check import check_plan
    from sync_project.cli.once import try_each

    raise typer.Exit(try_each(*_project_and_scripts(scripts), check_plan))


@app.command()
def sql(
    execute: Annotated[
        list[str] | None, typer.Option("--execute", "-e", metavar="TEXT", help="Statements. May be repeated.")
    ] = None,
    file: Annotated[Path | None, typer.Option("--file", "-f", metavar="FILE", help="A file of them.")] = None,
    output: Annotated[Format, typer.Option("--format", case_sensitive=False)] = Format.TABLE,
) -> None:
    """Run catalog statements, table DDL, SELECT and VALUES. Without -e or -f, read standard input or prompt."""
    from sync_project.cli.sql import run_sql

    if execute and file:
        raise typer.BadParameter("Give -e or -f, not both.")
    run_sql(_project(), execute or [], file, output)


@app.command()
def resync(
    table: Annotated[str, typer.Argument(metavar="TABLE", help="A target table, source table or shard.")],
) -> None:
    """Copy one table or shard again."""
    from sync_project.cli.resync import resync

    raise typer.Exit(resync(*_project_and_scripts(None), table))


@app.command()
def status(
    scripts: Scripts = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 3 if a health check fails.")] = False,
) -> None:
    """Show each table's phase, position, lag and last error. Writes nothing."""
    from sync_project.cli.status import show_status

    raise typer.Exit(show_status(*_project_and_scripts(scripts), as_json=as_json, strict=strict))


@app.command()
def verify(
    scripts: Scripts = None,
    repair: Annotated[bool, typer.Option("--repair", help="Mend the rows that differ.")] = False,
) -> None:
    """Compare source and target by value, and name the keys that differ."""
    from sync_project.cli.once import try_each
    from sync_project.cli.verify import verify_plan

    raise typer.Exit(try_each(*_project_and_scripts(scripts), lambda plan: verify_plan(plan, repair=repair)))


@app.command()
def remove(
    script: Annotated[str, typer.Argument(metavar="SCRIPT", help="The name or path of a script.")],
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
) -> None:
    """Forget a sync's state on its servers. The target tables stay."""
    from sync_project.cli.remove import remove

    project, paths = _project_and_scripts([script])
    remove(project, paths[0], confirmed=yes)


@app.command()
def slots(
    catalog: Annotated[str, typer.Argument(metavar="CATALOG", help="A stored postgres catalog.")],
    drop: Annotated[
        str | None, typer.Option(metavar="NAME", help="Drop this slot and its publication.")
    ] = None,
) -> None:
    """List the replication slots that syncs keep on a PostgreSQL source, or drop one."""
    from sync_project.cli.slots import manage_slots

    manage_slots(_project(), catalog, drop)


@app.command()
def dbt_sources(
    scripts: Scripts = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="By default, standard output.")
    ] = None,
    component: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Take the project and asset keys from this dg component."),
    ] = None,
    translator: Annotated[
        str | None, typer.Option(metavar="MODULE:NAME", help="Take the asset keys from this SyncTranslator.")
    ] = None,
    name: Annotated[str, typer.Option(help="The dbt source's name. By default, its schema's.")] = "",
) -> None:
    """Write the synced tables as dbt sources, with their columns, comments and asset keys."""
    from sync_project.cli.dbt_sources import export_sources

    if component and translator:
        raise typer.BadParameter("Give --component or --translator, not both.")
    export_sources(scripts or [], output, component, translator, name)


def main() -> None:
    collect_less_often()
    try:
        app()
    except SyncError as error:
        complain(str(error))
        sys.exit(1)


def _metrics(
    project: "Project", named: list[Path] | None, host: str | None, port: int | None
) -> AbstractContextManager[None]:
    if port is None:
        if host:
            raise typer.BadParameter("--metrics-host needs --metrics-port.")
        return nullcontext()
    from sync_project.cli.metrics import serving_metrics

    return serving_metrics(project, lambda: named or project.scripts(), host or "127.0.0.1", port)


def _project() -> "Project":
    from sync_project.planning import Project

    return Project.locate()


def _project_and_scripts(names: list[str] | None) -> tuple["Project", list[Path]]:
    project = _project()
    if scripts := project.scripts(names or []):
        return project, scripts
    raise SyncError(
        f"There is no script in {project.root / 'syncs'}.",
        "Go to a project's folder, or make one with `sync-project init DIR`.",
    )
