"""Writes options.md from the option models. Run it after changing one."""

from collections import defaultdict
from pathlib import Path

from sync_project.connectors.common.option_types import Takes
from sync_project.connectors.flink_options import RULES, SET
from sync_project.connectors.registry import CONNECTORS

PAGE = Path(__file__).with_name("options.md")
HEADING = """# Options

<!-- Written by make_options.py from the option models and flink_options.py. Edit those, not this page. -->

[Scripts](sql.md#options) says how options layer; those marked ✓ mean the same in each. Keys take any letter case.
A duration is a number with `ms`, `s`, `min` or `h`, or else milliseconds. Paths are relative to the project folder.
A type has its own options and the [shared ones](#shared-options). [Flink's other options](#flinks-options) come last,
where a `*` covers the names that no other row has.
"""
OPTION_COLUMNS = ["Option", "Takes", "Default", "Anywhere", "Meaning"]


def default_of(field):
    value = field.default
    if field.is_required():
        return "required"
    if value is None or value in ("", ()):
        return ""
    if isinstance(value, float):
        return f"`{value:g} s`"
    return f"`{str(value).lower() if isinstance(value, bool) else value}`"


def option_rows(model):
    fields = {key: model.model_fields[name] for key, name in model.fields_by_key().items()}
    if passed_on := ", ".join(f"`{key}`" for key, field in fields.items() if not field.description):
        yield passed_on, "", "", "", "Passed on to the connector's library."
    for key, field in ((key, field) for key, field in fields.items() if field.description):
        anywhere = "✓" if key in model.tuning_keys else ""
        takes = "".join(check.values for check in field.metadata if isinstance(check, Takes))
        yield f"`{key}`", takes, default_of(field), anywhere, field.description.replace("|", r"\|")


def fate_of(rule):
    if rule.ours:
        pairs = [f"`{theirs}` is `{ours}`" for theirs, ours in (rule.values or {}).items() if ours]
        return f"As `{rule.ours}`" + (f": {', '.join(pairs)}." if pairs else ".")
    if rule.values is None:
        return f"No effect. {rule.reason}"
    taken = " or ".join(f"`{value}`" for value in rule.values)
    return f"Only {taken}, with no effect. {rule.reason}" if taken else f"Refused. {rule.reason}"


def flink_rows(rules):
    return [(", ".join(f"`{key}`" for key in rule.keys), fate_of(rule)) for rule in rules]


def kinds_by_row(rows_by_kind):
    kinds = defaultdict(list)
    for kind, rows in rows_by_kind.items():
        for row in rows:
            kinds[row].append(kind)
    return kinds


def section(title, columns, rows):
    lines = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    return f"\n## {title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}\n{lines}"


def page():
    options = kinds_by_row({kind: option_rows(connector.options) for kind, connector in CONNECTORS.items()})
    shared = sorted((*row, ", ".join(kinds)) for row, kinds in options.items() if len(kinds) > 1)
    sections = [section("Shared options", [*OPTION_COLUMNS, "Types"], shared)]
    for kind in CONNECTORS:
        own = sorted(row for row, kinds in options.items() if kinds == [kind])
        sections.append(section(f"`'type' = '{kind}'`", OPTION_COLUMNS, own))
    flink = kinds_by_row(
        {kind: flink_rows(RULES[kind]) for kind in CONNECTORS} | {"`SET`": flink_rows(RULES[SET])}
    )
    rows = [(", ".join(kinds), *row) for row, kinds in flink.items()]
    return HEADING + "".join(sections) + section("Flink's options", ["Of", "Option", "Here"], rows)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
