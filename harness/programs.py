"""Finds the database servers' programs and the browser, and unpacks the missing ones into a cache.

Nothing is installed system-wide, so root and an ordinary user take the same path and no service starts.
"""

import fcntl
import functools
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

CONDA_MYSQL = {
    "5.7": ("mysql=5.7.20", "libxcrypt1"),
    "8.0": ("mysql-server=8.0.33",),
    "8.4": ("mysql-server=8.4.2",),
    "9": ("mysql-server=9.6.0",),
}
FLAVORS = ("mariadb", *CONDA_MYSQL)


class SetupError(Exception):
    """A server's programs are missing and could not be fetched."""


@dataclass(frozen=True)
class Program:
    """A server's executable, and what it takes to run it on this machine."""

    path: Path
    environment: dict[str, str] = field(default_factory=dict)
    emulator: tuple[str, ...] = ()

    @property
    def prefix(self):
        return self.path.parent.parent


def cache_folder():
    if chosen := os.environ.get("SYNC_TEST_CACHE"):
        return Path(chosen).absolute()
    if os.geteuid() == 0:
        # PostgreSQL runs as another user then, who cannot enter root's home.
        return Path("/var/cache/sync-project")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "sync-project")


def cached(name, build):
    """The cache's folder `name`, which `build(folder)` fills once, also if several processes ask at once."""
    folder = cache_folder() / name
    finished = cache_folder() / f"{name}.finished"
    if not (finished.exists() and folder.exists()):
        with _locked(cache_folder() / f"{name}.lock"):
            if not (finished.exists() and folder.exists()):
                finished.unlink(missing_ok=True)
                shutil.rmtree(folder, ignore_errors=True)
                build(folder)
                finished.touch()
    return folder


def run(command, environment=None, **options):
    """Run a setup step quietly and return its output, which is shown only if it fails."""
    command = [str(word) for word in command]
    result = subprocess.run(
        command,
        env={**os.environ, **(environment or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        **options,
    )
    if result.returncode != 0:
        raise SetupError(f"`{' '.join(command)}` failed:\n{result.stdout}")
    return result.stdout


@functools.cache
def postgres():
    # Debian keeps the server off PATH, in one folder per major version.
    debian = "usr/lib/postgresql/*/bin/postgres"
    installed = sorted(Path("/").glob(debian), key=lambda path: float(path.parts[-3]), reverse=True)
    for path in [*installed, *_on_path("postgres")]:
        if path.with_name("initdb").exists():
            return Program(path)
    root = _debian_packages("PostgreSQL", "postgresql")
    return Program(next(root.glob(debian)), _libraries_in(root))


@functools.cache
def mysql(flavor):
    if flavor not in FLAVORS:
        raise SetupError(f"There is no MySQL flavour {flavor!r}. Choose from {', '.join(FLAVORS)}.")
    return _mariadb() if flavor == "mariadb" else _oracle_mysql(flavor)


@functools.cache
def pgbouncer():
    return debian_program("PgBouncer", "pgbouncer", "pgbouncer", "usr/sbin")


@functools.cache
def sshd():
    """With nss_wrapper, it can have a user that the machine lacks."""
    server = debian_program("OpenSSH's server", "sshd", "openssh-server", "usr/sbin")
    library = "usr/lib/*/libnss_wrapper.so"
    found = [*Path("/").glob(library)] or [*_debian_packages("nss_wrapper", "libnss-wrapper").glob(library)]
    return Program(server.path, {**server.environment, "LD_PRELOAD": str(found[0])})


@functools.cache
def seaweedfs():
    def install(prefix):
        _announce("SeaweedFS", "conda-forge", prefix)
        run([sys.executable, Path(__file__).with_name("conda_install.py"), prefix, "seaweedfs"])

    return Program(cached("seaweedfs", install) / "bin/weed", emulator=_x86_64_emulator())


def chromium():
    for name in ("chromium", "chromium-browser", "google-chrome"):
        if path := shutil.which(name):
            return Program(Path(path))
    # Debian's launcher script has absolute paths, so the program is started without it.
    root = _debian_packages("Chromium", "chromium", "fonts-liberation")
    fonts = root / "fonts.conf"  # it cannot draw a page on a machine without fonts
    if not fonts.exists():
        folders = "".join(f"<dir>{base / 'usr/share/fonts'}</dir>" for base in (root, Path("/")))
        fonts.write_text(f'<fontconfig>{folders}<cachedir prefix="xdg">fontconfig</cachedir></fontconfig>')
    # Some of its libraries keep others in a folder of their own.
    private = [*root.glob("usr/lib/*-linux-gnu/pulseaudio"), *root.glob("usr/lib/*-linux-gnu/nss")]
    libraries = os.pathsep.join([_libraries_in(root)["LD_LIBRARY_PATH"], *map(str, private)])
    return Program(
        root / "usr/lib/chromium/chromium", {"LD_LIBRARY_PATH": libraries, "FONTCONFIG_FILE": str(fonts)}
    )


def debian_program(title, name, package, folder="usr/bin"):
    for path in _on_path(name):
        return Program(path)
    root = _debian_packages(title, package)
    return Program(root / folder / name, _libraries_in(root))


def mariadb_installer(server):
    return server.prefix / "bin/mariadb-install-db"


def _mariadb():
    for path in _on_path("mariadbd"):
        if mariadb_installer(Program(path)).exists():
            return Program(path)
    root = _debian_packages("MariaDB", "mariadb-server-core", "mariadb-server")
    return Program(root / "usr/sbin/mariadbd", _libraries_in(root))


def _oracle_mysql(flavor):
    for path in _on_path("mysqld"):
        version = run([path, "--version"])
        if re.search(rf"Ver {re.escape(flavor)}\.", version) and "MariaDB" not in version:
            return Program(path)

    def install(prefix):
        _announce(f"MySQL {flavor}", "conda-forge", prefix)
        run([sys.executable, Path(__file__).with_name("conda_install.py"), prefix, *CONDA_MYSQL[flavor]])

    return Program(cached(f"mysql-{flavor}", install) / "bin/mysqld", emulator=_x86_64_emulator())


def _x86_64_emulator():
    """conda-forge has every MySQL series for x86-64 only."""
    if platform.machine() == "x86_64":
        return ()
    qemu = shutil.which("qemu-x86_64-static")
    if not qemu:
        qemu = next(_debian_packages("QEMU", "qemu-user-static").glob("usr/bin/qemu-x86_64*"))
    libraries = Path("/usr/x86_64-linux-gnu")
    if not (libraries / "lib/libc.so.6").exists():
        libraries = _debian_packages("x86-64 glibc", "libc6-amd64-cross") / "usr/x86_64-linux-gnu"
    return (str(qemu), "-L", str(libraries))


def _debian_packages(title, *packages):
    """A folder with the packages unpacked in it, and those of their dependencies that the machine lacks."""

    def unpack(root):
        if not shutil.which("apt-get"):
            raise SetupError(
                f"{title} is not on this machine, and there is no apt-get to fetch it. "
                "Install it with the system's package manager and put it on PATH."
            )
        _announce(title, "Debian", root)
        root.mkdir()
        with tempfile.TemporaryDirectory() as scratch:
            for folder in ("lists/partial", "archives/partial"):
                Path(scratch, folder).mkdir(parents=True)
            settings = [f"Dir::State::Lists={scratch}/lists", f"Dir::Cache={scratch}", "Debug::NoLocking=1"]
            apt = ["apt-get", *(f"-o{setting}" for setting in settings)]
            run([*apt, "update"])
            download = ["install", "--download-only", "--reinstall", "--no-install-recommends", "--yes"]
            run([*apt, *download, *packages])
            for archive in Path(scratch, "archives").glob("*.deb"):
                run(["dpkg-deb", "--extract", archive, root])

    return cached(packages[0], unpack)


def _libraries_in(root):
    folders = [*root.glob("usr/lib/*-linux-gnu"), *root.glob("lib/*-linux-gnu"), root / "usr/lib"]
    return {"LD_LIBRARY_PATH": os.pathsep.join(map(str, folders))}


def _on_path(name):
    # An ordinary user's PATH leaves out sbin.
    found = shutil.which(name) or shutil.which(name, path="/usr/local/sbin:/usr/sbin")
    return [Path(found).resolve()] if found else []


def _announce(title, distribution, folder):
    print(
        f"{title} is not on this machine: unpacking {distribution}'s build into {folder}. No service starts.",
        file=sys.stderr,
        flush=True,
    )


@contextmanager
def _locked(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
