"""Text for the user, written as it is: no wrapping and no markup."""

import sys

from sync_project.interfaces.plan import TableMapping


def say(message: str) -> None:
    # One write per line keeps the lines of several threads apart.
    sys.stdout.write(f"{message}\n")
    sys.stdout.flush()


def complain(message: str) -> None:
    sys.stderr.write(f"{message}\n")
    sys.stderr.flush()


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def target_name(mapping: TableMapping) -> str:
    name = ".".join(mapping.label)
    return f"{name} (shard {mapping.partition})" if mapping.partition else name


def source_name(mapping: TableMapping) -> str:
    return ".".join(mapping.source_label)
