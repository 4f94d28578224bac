"""Jobs whose launchpad forms create and drop catalogs, and run table DDL."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import dagster as dg

from sync_project.connectors.common.options import SECRET_KEYS
from sync_project.connectors.registry import CONNECTORS
from sync_project.console import Console, Done
from sync_project.frontends.description import CreateCatalog, Name, Option, UseCatalog, UseDatabase
from sync_project.frontends.sql import statements as sql
from sync_project.frontends.sql.parser import parse_script
from sync_project.model.errors import Place, SyncError
from sync_project.orchestration.jobs import as_job
from sync_project.planning import Project
from sync_project.planning.secrets import Secrets, reference_to, sole_variable

FORM = Place("launchpad", 1, 1)
CATALOG_FIELD = dg.Field(str, description="The name of a stored catalog.")


def editing_jobs(project: Project) -> list[dg.JobDefinition]:
    return [*(_create_job(project, kind) for kind in CONNECTORS), _drop_job(project), _ddl_job(project)]


@contextmanager
def failing_plainly() -> Iterator[None]:
    try:
        yield
    except SyncError as error:
        error.place = None if error.place == FORM else error.place
        raise dg.Failure(str(error), allow_retries=False) from None


def _create_job(project: Project, kind: str) -> dg.JobDefinition:
    fields = _connection_fields(kind)
    form = {
        "name": dg.Field(str, description="What scripts will call the catalog."),
        **fields,
        "password_secret": dg.Field(
            str,
            description="A secret's name, never the password: `shop` reads SYNC_SECRET_SHOP from .env or the "
            "environment. Empty if the user has no password.",
        ),
        "options": dg.Field(
            {str: str},
            default_value={},
            description="Other options of CREATE CATALOG. Give secrets only as ${secret_values.name}.",
        ),
    }
    if not CONNECTORS[kind].options.has_login:
        del form["password_secret"]

    @dg.op(name=project.qualified(f"new_{kind}_catalog"), config_schema=form)
    def create(context: dg.OpExecutionContext) -> None:
        """Tests the connection, and stores the catalog for every script to use."""
        config = context.op_config
        with failing_plainly():
            values = {"type": kind} | {key: str(config[key]) for key in fields}
            if "password_secret" in form:
                values["password"] = _password(project, config["password_secret"].strip())
            values |= _other_options(config["options"], values)
            options = tuple(Option(key, value, FORM) for key, value in values.items())
            name = Name((config["name"].strip(),), FORM)
            _execute(context, Console(project), CreateCatalog(name, options, False, FORM))

    return as_job(create, project.qualified(f"create_{kind}_catalog"))


def _connection_fields(kind: str) -> dict[str, dg.Field]:
    model = CONNECTORS[kind].options
    fields = {}
    for key, name in model.fields_by_key().items():
        field = model.model_fields[name]
        if key in model.address_keys and not field.is_required():
            fields[key] = dg.Field(
                type(field.default), default_value=field.default, description=field.description
            )
        elif field.is_required() and key not in SECRET_KEYS:
            fields[key] = dg.Field(str, description=field.description)
    return fields


def _password(project: Project, secret: str) -> str:
    """A name that no secret has may be the password itself, so the error does not repeat it."""
    if not secret:
        return ""
    reference = reference_to(secret.lower().removeprefix("sync_secret_"))
    if variable := sole_variable(reference):
        with suppress(SyncError):
            Secrets(project.root).lookup(variable, FORM)
            return reference
    raise SyncError(
        "password_secret is not the name of a secret that is set.",
        "Put SYNC_SECRET_NAME='...' in .env, and give NAME. "
        "If it was the password, delete this run, whose config Dagster has stored.",
    )


def _other_options(given: Mapping[str, str], taken: Mapping[str, str]) -> dict[str, str]:
    options = {key.strip().lower(): value for key, value in given.items()}
    for key in sorted(SECRET_KEYS - {"password"}):
        if options.get(key) and not sole_variable(options[key]):
            raise SyncError(
                f"The form takes '{key}' only as ${{secret_values.name}}.",
                "Put a new one in .env, as SYNC_SECRET_NAME, and delete this run, whose config Dagster has stored.",
            )
    for key in sorted(options.keys() & taken.keys()):
        remedy = (
            "Give a secret's name in password_secret, and delete this run, whose config Dagster has stored."
        )
        raise SyncError(
            f"'{key}' cannot be among the options.", remedy if key in SECRET_KEYS else "The form sets it."
        )
    return options


def _drop_job(project: Project) -> dg.JobDefinition:
    @dg.op(name=project.qualified("remove_catalog"), config_schema={"name": CATALOG_FIELD})
    def remove_catalog(context: dg.OpExecutionContext) -> None:
        """Removes a stored catalog, and names the scripts that need it. No table is touched."""
        name = Name((context.op_config["name"].strip(),), FORM)
        with failing_plainly():
            _execute(context, Console(project), sql.DropCatalog(name, False, FORM))

    return as_job(remove_catalog, project.qualified("drop_catalog"))


def _ddl_job(project: Project) -> dg.JobDefinition:
    form: dict[str, Any] = {
        "catalog": CATALOG_FIELD,
        "statements": dg.Field(str, description="CREATE, ALTER or DROP TABLE, with semicolons between them."),
    }

    @dg.op(name=project.qualified("edit_tables"), config_schema=form)
    def edit_tables(context: dg.OpExecutionContext) -> None:
        """Creates, alters or drops tables of a catalog."""
        console, config = Console(project), context.op_config
        with failing_plainly():
            statements = parse_script(config["statements"], "statements")
            others = [each for each in statements if not isinstance(each, sql.TableDdl | UseDatabase)]
            if others or not statements:
                raise SyncError(
                    "This job runs only USE, and CREATE TABLE with columns, ALTER TABLE and DROP TABLE.",
                    "Catalogs have jobs of their own, and syncs belong in syncs/.",
                    others[0].place if others else None,
                )
            console.execute(UseCatalog(Name((config["catalog"].strip(),), FORM), FORM))
            for statement in statements:
                _execute(context, console, statement)

    return as_job(edit_tables, project.qualified("run_table_ddl"))


def _execute(context: dg.OpExecutionContext, console: Console, statement: sql.Statement) -> None:
    done = console.execute(statement)
    assert isinstance(done, Done)
    context.log.info(done.message)
