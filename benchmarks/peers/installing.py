"""Puts each peer in a virtual environment of its own."""

import re
import sys

from harness import programs


def environment_with(*requirements, python=sys.executable):
    """Its folder. Raises SetupError if the packages cannot be had."""

    def install(folder):
        programs.run([python, "-m", "venv", folder])
        programs.run([folder / "bin/pip", "install", "--quiet", *requirements])

    return programs.cached(f"peer-{re.sub(r'[^a-z0-9_.]+', '-', requirements[0])}", install)
