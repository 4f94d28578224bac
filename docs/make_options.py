"""Writes options.md from the option models. Run it after changing one."""

from pathlib import Path

from sync_project.connectors.common.option_types import Takes
from sync_project.connectors.registry import CONNECTORS

PAGE = Path(__file__).with_name("options.md")
HEADING = """# Options

<!-- Written by make_options.py from the option models. Edit those, not this page. -->

[Scripts](sql.md#options) says how options layer, and lists those of lookups and of `SET`, such as
`verify.interval`, `verify.budget` and `verify.repair`. Options marked ✓ mean the
same in a catalog, `SET`, `WITH` and a hint. Keys take any letter case. A duration is a number with `ms`, `s`, `min` or
`h`, or else milliseconds. Paths are relative to the project folder.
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
    return "\n".join(rows) + "\n"


def page():
    return HEADING + "".join(section(kind, connector.options) for kind, connector in CONNECTORS.items())


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
