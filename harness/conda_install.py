"""Unpacks x86-64 packages of conda-forge into a folder: conda_install.py FOLDER PACKAGE..."""

import asyncio
import sys
import tempfile
from pathlib import Path

import rattler

# The solver cannot see an x86-64 system on another architecture.
SYSTEM = {"__glibc": "2.28", "__linux": "5.10", "__unix": "0"}


async def install(prefix, packages):
    system = [
        rattler.GenericVirtualPackage(
            rattler.PackageName(name), rattler.Version(version), rattler.BuildString("0")
        )
        for name, version in SYSTEM.items()
    ]
    with tempfile.TemporaryDirectory(dir=prefix.parent) as downloads:
        records = await rattler.solve(
            ["conda-forge"],
            packages,
            gateway=rattler.Gateway(cache_dir=Path(downloads, "index")),
            platforms=["linux-64", "noarch"],
            virtual_packages=system,
        )
        await rattler.install(records, prefix, cache_dir=Path(downloads, "packages"), show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]), sys.argv[2:]))
