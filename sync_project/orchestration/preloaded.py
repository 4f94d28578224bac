"""Imported by the process that forks the runs of `up`. It must read no project, and open no connection."""

import gc
from importlib import import_module

from sync_project.startup import collect_less_often, load_arrow_without

collect_less_often()
load_arrow_without("pandas")
for module in (
    "orchestration.loading",
    "connectors.mysql.source.source",
    "connectors.postgres.sink.sink",
    "query.grammar",
):
    import_module(f"sync_project.{module}")
gc.freeze()  # A run's collections then leave these pages shared.
