"""A project's definitions. Whatever is wrong with one script or one server, the others load."""

import logging
import os
from collections.abc import Iterable, Sequence
from concurrent.futures import wait
from dataclasses import replace
from functools import partial
from pathlib import Path

import dagster as dg

from sync_project.interfaces.plan import SyncPlan
from sync_project.interfaces.reports import Discovered
from sync_project.model.errors import SyncError, UnavailableError
from sync_project.orchestration.assets.broken import broken_catalog, broken_script
from sync_project.orchestration.assets.catalogs import catalog_definitions
from sync_project.orchestration.assets.graph import Graph
from sync_project.orchestration.assets.tables import shared_asset, source_specs, synced_assets
from sync_project.orchestration.assets.translator import SyncTranslator, Translation
from sync_project.orchestration.background import in_background
from sync_project.orchestration.checks.health import health_definitions
from sync_project.orchestration.checks.verify import verify_definitions
from sync_project.orchestration.discovery import DiscoveryCache, Label, try_discover
from sync_project.orchestration.helper_runs import HelperRuns
from sync_project.orchestration.jobs import follow_job, materialize_job, sync_schedules
from sync_project.orchestration.names import identifiers
from sync_project.orchestration.neighbours import join_location
from sync_project.orchestration.resources import catalog_resources
from sync_project.orchestration.sensors.alarms import alarm_sensor
from sync_project.orchestration.sensors.prune import pruning_sensor
from sync_project.orchestration.sensors.reload import file_stamps, reload_sensor
from sync_project.orchestration.sensors.watch import Discoverer, watch_sensor
from sync_project.orchestration.sync import LoadedSync, Script
from sync_project.planning import CatalogDeclaration, Project
from sync_project.planning.catalogs import read_stored
from sync_project.planning.files import sql_files
from sync_project.planning.secrets import Secrets

DISCOVERY_SECONDS = 20.0

_log = logging.getLogger(__name__)


def load_sync_definitions(
    project_dir: str | os.PathLike[str],
    *,
    name: str = "",
    translator: SyncTranslator | None = None,
    resource_prefix: str | None = None,
    reload: bool = True,
    prune: bool = False,
) -> dg.Definitions:
    """A project's assets, checks, jobs, sensors, schedules and resources, for `Definitions.merge`.

    Args:
        project_dir: The folder that holds `syncs` and `catalogs`.
        name: Goes before the names of jobs, sensors and groups, so that projects can share a code location.
        translator: Changes the keys, groups, owners and more of the tables' assets.
        resource_prefix: Goes before each catalog's name in its resource key. By default, `name` does.
        reload: Whether to include the sensor that reloads the code location when scripts or tables change.
        prune: Whether the sensor that deletes the syncs' old runs is on from the start.
    """
    project = Project(Path(project_dir).expanduser(), name)
    if name and not (name.isascii() and name.isidentifier()):
        raise SyncError("A project cannot have this name.", "Use letters, digits and underscores.")
    resource_prefix = project.qualified("") if resource_prefix is None else resource_prefix
    if not (project.root / "syncs").is_dir():
        raise SyncError(
            f"There is no folder `syncs` in {project.root}.",
            "Give the folder of a project, or make one with `sync-project init DIR`.",
        )
    if not f"{resource_prefix}x".isidentifier():
        raise SyncError(
            "A resource key cannot start with this prefix.", "Use letters, digits and underscores."
        )
    return _definitions(project, translator or SyncTranslator(), resource_prefix, reload, prune)


def load_definitions(project: Project) -> dg.Definitions:
    """Loads a whole code location. Only a whole location may set the executor."""
    own = _definitions(project, SyncTranslator(), resource_prefix="", reload=True, prune=True)
    return dg.Definitions.merge(own, dg.Definitions(executor=dg.in_process_executor))


def _definitions(
    project: Project, translator: SyncTranslator, resource_prefix: str, reload: bool, prune: bool
) -> dg.Definitions:
    stamps = file_stamps(project.root)
    try:
        Secrets(project.root).export()
    except SyncError as error:  # Each script that needs a secret reports the error again.
        _log.warning("%s", error)
    scripts, mistakes = _read_scripts(project)
    _discover(scripts)
    names = identifiers({script.plan.name for script in scripts} | {path.stem for path in mistakes})
    names = {name: project.qualified(identifier) for name, identifier in names.items()}
    stored, parts = _read_catalogs(project)

    conflicts = _conflicts(scripts)
    for script in scripts:
        if conflict := conflicts.get(name := script.plan.name):
            # Dropping a table at the source can end the conflict, so go on looking.
            look = partial(Discoverer(script.cache).keep_current, script.plan)
            parts.append(
                broken_script(script.path, project.qualified(name), names[name], conflict, on_tick=look)
            )

    sound = {names[script.plan.name]: script for script in scripts if script.plan.name not in conflicts}
    catalogs = {"": stored} | {identifier: script.catalogs for identifier, script in sound.items()}
    resources, keys = catalog_resources(catalogs, project.root, resource_prefix)
    syncs = [LoadedSync(project, each, identifier, keys[identifier]) for identifier, each in sound.items()]
    remembered = _last_known(project, mistakes, scripts)
    broken = [LoadedSync(project, each, names[each.plan.name], {}) for each in remembered]

    graph = Graph([*syncs, *broken])
    upstreams = {each.key for table in graph.tables.values() for each in table.upstreams}
    translation = Translation(translator, upstreams.union(graph.tables))
    translation.install(project.name)
    parts += [_broken_sync_definitions(sync, mistakes[sync.script], graph) for sync in broken]
    defined_elsewhere = join_location(project, sound.values(), graph)
    sources = [spec for spec in source_specs(graph) if spec.key not in defined_elsewhere]
    reloading = reload_sensor(project, stamps, [script.cache for script in scripts])
    shared = dg.Definitions(
        assets=[*sources, *(shared_asset(graph.tables[label], graph) for label in graph.shared)],
        sensors=[pruning_sensor(project, syncs, running=prune), *([reloading] if reload else [])],
        resources=resources,
    )
    merged = dg.Definitions.merge(
        shared,
        *parts,
        *(_sync_definitions(sync, graph) for sync in syncs),
        catalog_definitions(project, stored),
    )
    return translation.applied_to(merged)


def _sync_definitions(sync: LoadedSync, graph: Graph) -> dg.Definitions:
    assets, follow, helpers = synced_assets(sync, graph), follow_job(sync), HelperRuns(sync)
    work = dg.Definitions(
        assets=assets,
        jobs=[materialize_job(sync, assets, graph), follow, *helpers.jobs],
        sensors=[watch_sensor(sync, follow, helpers), alarm_sensor(sync)],
        schedules=sync_schedules(sync),
    )
    return dg.Definitions.merge(work, health_definitions(sync, graph), verify_definitions(sync, graph))


def _broken_sync_definitions(sync: LoadedSync, error: SyncError, graph: Graph) -> dg.Definitions:
    """The tables keep their assets and checks. Runs of those read the script, and so fail with its mistake."""
    tables = dg.Definitions(assets=synced_assets(sync, graph))
    mistake = broken_script(sync.script, sync.name, sync.identifier, error, graph.checked_by(sync))
    if not sync.tables:
        return mistake
    return dg.Definitions.merge(
        mistake, tables, health_definitions(sync, graph), verify_definitions(sync, graph)
    )


def _last_known(project: Project, broken: Iterable[Path], others: Sequence[Script]) -> list[Script]:
    """Gives each broken script the tables that it last had, but for those that another script writes now."""
    taken = {table.label for script in others for table in script.cache.loaded.tables}
    scripts = []
    for path in broken:
        cache = DiscoveryCache(project.root, path.stem)
        own = tuple(mapping for mapping in cache.loaded.mappings if mapping.label not in taken)
        cache.loaded = replace(cache.loaded, mappings=own)
        taken |= {mapping.label for mapping in own}
        scripts.append(Script(path, SyncPlan(path.stem, (), cache.loaded.fingerprint), [], cache))
    return scripts


def _read_catalogs(project: Project) -> tuple[list[CatalogDeclaration], list[dg.Definitions]]:
    """Returns the stored catalogs, and definitions for the files that cannot be read."""
    stored, broken = [], {}
    for path in sql_files(project.root / "catalogs"):
        try:
            stored.append(read_stored(path, project.root))
        except SyncError as error:
            name = project.qualified(path.stem)
            broken[name] = broken_catalog(path, name, identifiers([name])[name], error)
    return stored, list(broken.values())


def _read_scripts(project: Project) -> tuple[list[Script], dict[Path, SyncError]]:
    scripts = []
    mistakes = {}
    for path in project.scripts():
        try:
            cache = DiscoveryCache(project.root, path.stem)
            scripts.append(Script(path, project.plan(path), project.catalogs(path), cache))
        except SyncError as error:
            mistakes[path.stem] = path, error
    return scripts, dict(mistakes.values())


def _discover(scripts: Sequence[Script]) -> None:
    """Ask the sources of the scripts that have no cache for their present text, all at once.

    On a worker with a disk of its own no sensor keeps the cache current, so there it is only a fallback.
    """
    always = os.environ.get("SYNC_DISCOVER_ON_LOAD") == "1"
    stale = [
        script for script in scripts if always or script.cache.loaded.fingerprint != script.plan.fingerprint
    ]
    answers = [in_background(partial(try_discover, script.plan)) for script in stale]
    wait(answers, DISCOVERY_SECONDS)
    for script, answer in zip(stale, answers, strict=True):
        if not answer.done():
            found = Discovered((), (UnavailableError("The sources are slow to list their tables."),))
        elif fault := answer.exception():
            _log.error("%s: The tables could not be listed.", script.plan.name, exc_info=fault)
            found = Discovered((), (SyncError("The tables could not be listed."),))
        else:
            found = answer.result()
        script.cache.load(script.plan, found)


def _conflicts(scripts: Sequence[Script]) -> dict[str, SyncError]:
    """Returns an error for each sync that writes another sync's table. Only INSERTs may share a table."""
    writers: dict[Label, dict[str, Path]] = {}
    mappings = [(script, mapping) for script in scripts for mapping in script.cache.loaded.mappings]
    for script, mapping in mappings:
        writers.setdefault(mapping.label, {})[script.plan.name] = script.path
    owned = {mapping.label for _, mapping in mappings if not mapping.inserts}
    return {
        name: SyncError(
            f"The scripts {' and '.join(path.name for path in paths.values())} each write {'.'.join(label)}.",
            "Leave that table to one of them. If they mean different servers, rename one's catalog.",
        )
        for label, paths in writers.items()
        if len(paths) > 1 and label in owned
        for name in paths
    }
