"""`check`: what a run would do, found out without writing anything."""

from sync_project.cli.output import complain, counted, say, source_name, target_name
from sync_project.interfaces.plan import SyncPlan
from sync_project.model.errors import SyncError
from sync_project.operations.check import check


def check_plan(plan: SyncPlan) -> bool:
    say(f"-- Sync {plan.name}")
    for option in plan.idle_options:
        say(f"no effect: '{option.key}' at {option.place}. {option.reason}")
    try:
        report = check(plan)
    except SyncError as error:
        complain(str(error))
        return False
    for line in report.passed:
        say(f"ok: {line}")
    if report.mappings:
        say(f"\n-- Plan: {counted(len(report.mappings), 'source table')}")
    for discovered in report.mappings:
        say(f"{source_name(discovered.mapping)} -> {target_name(discovered.mapping)}")
        view = discovered.seen.view
        for fate, names in (("left out", view.excluded), ("hashed", [column.name for column in view.hashed])):
            if names:
                say(f"  {fate}: {', '.join(names)}")
        for index in report.indexes.get(discovered.mapping, ()):
            outcome = f"skipped, since {index.obstacle}" if index.obstacle else ", ".join(index.columns)
            say(f"  index {index.name}: {outcome}")
    if report.statements:
        say("\n-- A run would send this to the target")
    for statement in report.statements:
        say(f"{statement.removesuffix(';')};")
    say("")
    for warning in report.warnings:
        complain(f"warning: {warning}")
    for problem in dict.fromkeys(map(str, report.problems)):
        complain(problem)
    if not report.problems:
        say(f"{plan.name}: Ready to run.")
    return not report.problems
