"""The Dagster code location: every sync of the project in the working directory, or SYNC_PROJECT_DIR."""

import multiprocessing

from sync_project.orchestration.internals import fork_runs_after_importing
from sync_project.orchestration.loading import load_definitions
from sync_project.planning import Project
from sync_project.startup import collect_less_often, is_under_up

collect_less_often()
if is_under_up() and multiprocessing.parent_process() is None:  # A run has a parent.
    fork_runs_after_importing("sync_project.orchestration.preloaded")
defs = load_definitions(Project.locate())
