"""Writes options.md from the option models. Run it after changing one."""

from pathlib import Path

from sync_project.connectors.common.option_types import Takes
from sync_project.connectors.flink_options import RULES, SET
from sync_project.connectors.registry import CONNECTORS

PAGE = Path(__file__).with_name("options.md")
HEADING = """# Options

<!-- Written by make_options.py from the option models and flink_options.py. Edit those, not this page. -->

[Scripts](sql.md#options) says how options layer, and lists those of lookups and of `SET`, such as
`verify.interval`, `verify.budget` and `verify.repair`. Options marked ✓ mean the
same in a catalog, `SET`, `WITH` and a hint. Keys take any letter case. A duration is a number with `ms`, `s`, `min` or
`h`, or else milliseconds. Paths are relative to the project folder.

The second table of each type has the other options of its Flink connectors. `sync-project check` lists those of a
script that have no effect.
"""


def default_of(field):
    value = field.default
    if field.is_required():
        return "required"
    if value is None or value in ("", ()):
        return ""
    if isinstance(value, float):
        return f"`{value:g} s`"
    return f"`{str(value).lower() if isinstance(value, bool) else value}`"


def section(kind, model):
    rows = [
        f"\n## `'type' = '{kind}'`\n",
        "| Option | Takes | Default | Anywhere | Meaning |",
        "|---|---|---|---|---|",
    ]
    for key, name in sorted(model.fields_by_key().items()):
        field = model.model_fields[name]
        anywhere = "✓" if key in model.tuning_keys else ""
        meaning = field.description.replace("|", r"\|")
        takes = "".join(check.values for check in field.metadata if isinstance(check, Takes))
        rows.append(f"| `{key}` | {takes} | {default_of(field)} | {anywhere} | {meaning} |")
    return "\n".join(rows) + "\n" + flink_table(kind)


def fate_of(rule):
    if rule.ours:
        pairs = [f"`{theirs}` is `{ours}`" for theirs, ours in (rule.values or {}).items() if ours]
        return f"As `{rule.ours}`" + (f": {', '.join(pairs)}." if pairs else ".")
    if rule.values is None:
        return f"No effect. {rule.reason}"
    taken = " or ".join(f"`{value}`" for value in rule.values)
    return f"Only {taken}, with no effect. {rule.reason}" if taken else f"Refused. {rule.reason}"


def flink_table(kind):
    rows = [f"| {', '.join(f'`{key}`' for key in rule.keys)} | {fate_of(rule)} |\n" for rule in RULES[kind]]
    return "\n| Flink's option | Here |\n|---|---|\n" + "".join(rows)


def page():
    types = "".join(section(kind, connector.options) for kind, connector in CONNECTORS.items())
    return f"{HEADING}{types}\n## Flink's settings\n{flink_table(SET)}"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
