"""Throwaway Postgres and PgBouncer servers on loopback, for tests, benchmarks and stress runs.

with Postgres() as server, PgBouncer(server) as bouncer:
    direct = server.new_database()
    pooled = bouncer.url_for(direct)
"""

import os
import re
import secrets
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self
from urllib.parse import urlsplit

import psycopg
from psycopg import sql
from psycopg.conninfo import conninfo_to_dict

_HOST = "127.0.0.1"
_USER = "convstore"
_START_SECONDS = 60
_USUAL_PLACES = (
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
    "home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
    "Applications/Postgres.app/Contents/Versions/*/bin",
)
_FAST = {"fsync": "off", "full_page_writes": "off"}


class ServerError(RuntimeError):
    """A server's program failed."""


class NotInstalledError(ServerError):
    """A server's programs are not on this machine."""


def find_postgres() -> Path:
    """The folder of Postgres's server programs: the chosen one, else the one on PATH, else the newest installed."""
    if chosen := os.environ.get("CONVSTORE_TEST_PG_BIN"):
        # Falling back, or skipping, would pass off another version's results as this one's.
        if not _has_server(Path(chosen)):
            raise ServerError(f"CONVSTORE_TEST_PG_BIN is {chosen}, which lacks initdb, pg_ctl or postgres")
        return Path(chosen).resolve()
    installed = [folder for place in _USUAL_PLACES for folder in Path("/").glob(place)]
    installed.sort(key=lambda folder: [int(number) for number in re.findall(r"\d+", str(folder))], reverse=True)
    for folder in [*map(Path, os.get_exec_path()), *installed]:
        if _has_server(folder):
            return folder.resolve()
    raise NotInstalledError("Postgres is not installed: install it, or set CONVSTORE_TEST_PG_BIN to its bin folder")


def find_pgbouncer() -> str:
    # Debian puts it in sbin, which is not on an ordinary user's PATH.
    if program := shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin"):
        return program
    raise NotInstalledError("PgBouncer is not installed")


def create_database(server_url: str) -> str:
    """Make an empty UTF-8 database with a name of its own on any server, and return its URL."""
    name = f"convstore_test_{secrets.token_hex(6)}"
    with psycopg.connect(server_url, autocommit=True) as connection:
        connection.execute(sql.SQL("CREATE DATABASE {} TEMPLATE template0 ENCODING utf8").format(sql.Identifier(name)))
    # Not rebuilt from its parts, which would lose the "//" of a URL without a host.
    server, query = re.split(r"(?=\?)|$", server_url, maxsplit=1)
    url = server.removesuffix(urlsplit(server).path) + f"/{name}"
    # A dbname parameter overrides the path, and would lead back to the server's existing data.
    parameters = [part for part in query[1:].split("&") if part and not part.startswith("dbname=")]
    return f"{url}?{'&'.join(parameters)}" if parameters else url


def drop_database(server_url: str, url: str) -> None:
    """Remove a database that `create_database` made, whoever is still connected to it."""
    name = urlsplit(url).path.removeprefix("/")
    with psycopg.connect(server_url, autocommit=True) as connection:
        connection.execute(sql.SQL("DROP DATABASE {} WITH (FORCE)").format(sql.Identifier(name)))


def at_port(url: str, port: int) -> str:
    """The same login and database, at another port of loopback."""
    parts = urlsplit(url)
    return parts._replace(netloc=f"{parts.netloc.rpartition('@')[0]}@{_HOST}:{port}").geturl()


class Postgres:
    """A new cluster in a temporary folder, removed on exit. It is durable unless `fast`, which turns fsync off."""

    def __init__(self, *, fast: bool = False, settings: Mapping[str, str | int] | None = None) -> None:
        self.bin = find_postgres()
        self.port = _free_port()
        # Without a password, any local user could run programs as the server's owner.
        self.password = secrets.token_hex(12)
        self.url = f"postgresql://{_USER}:{self.password}@{_HOST}:{self.port}/postgres"
        self._settings = {
            "listen_addresses": _HOST,
            "port": self.port,
            "unix_socket_directories": "",
            "max_connections": 200,
            **(_FAST if fast else {}),
            **(settings or {}),
        }

    def __enter__(self) -> Self:
        self.folder = _private_folder("convstore-postgres-")
        self.data = self.folder / "data"
        self.log = self.folder / "server.log"
        try:
            self._create_cluster()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self.stop("immediate")
        finally:
            shutil.rmtree(self.folder, ignore_errors=True)

    def start(self) -> None:
        """Return once the server accepts connections, on the same port as before."""
        if not self._running():
            self._run("pg_ctl", "start", "--wait", f"--timeout={_START_SECONDS}", f"--log={self.log}")

    def stop(self, mode: Literal["fast", "immediate"] = "fast") -> None:
        """Disconnect every client and stop. After an "immediate" stop, the next start is a crash recovery."""
        if self._running():
            self._run("pg_ctl", "stop", "--wait", f"--mode={mode}")

    def restart(self, mode: Literal["fast", "immediate"] = "fast") -> None:
        self.stop(mode)
        self.start()

    def new_database(self) -> str:
        return create_database(self.url)

    def _create_cluster(self) -> None:
        password = self.folder / "password"
        _write(password, self.password)
        login = (f"--username={_USER}", f"--pwfile={password}", "--auth=scram-sha-256")
        self._run("initdb", *login, "--encoding=UTF8", "--no-locale", "--no-sync")
        with (self.data / "postgresql.conf").open("a", encoding="utf-8") as file:
            file.writelines(f"{name} = '{value}'\n" for name, value in self._settings.items())

    def _running(self) -> bool:
        return self._call("pg_ctl", "status")[0] == 0

    def _run(self, program: str, *arguments: str) -> None:
        status, output = self._call(program, *arguments)
        if status:
            raise ServerError(f"{program} failed:\n{output}{_end_of(self.log)}")

    def _call(self, program: str, *arguments: str) -> tuple[int, str]:
        # Not a pipe: on Windows the server inherits it, and reading would never end.
        with tempfile.TemporaryFile("w+", errors="replace") as output:
            command = [str(self.bin / program), *arguments, f"--pgdata={self.data}"]
            status = subprocess.call(command, stdout=output, **_process_options(self.folder))
            output.seek(0)
            return status, output.read()


class PgBouncer:
    """A pooler in transaction mode in front of every database of `server`."""

    def __init__(self, server: Postgres | str, *, pool_size: int = 5) -> None:
        self._program = find_pgbouncer()
        self._direct = server if isinstance(server, str) else server.url
        self._login = conninfo_to_dict(self._direct)
        self._pool_size = pool_size
        self.port = _free_port()
        self.url = self.url_for(self._direct)

    def __enter__(self) -> Self:
        self.folder = _private_folder("convstore-pgbouncer-")
        self.log = self.folder / "server.log"
        _write(self.folder / "users.txt", f'"{self._login["user"]}" "{self._login.get("password", "")}"\n')
        _write(self.folder / "pgbouncer.ini", self._configuration())
        with self.log.open("w") as log:
            command = [self._program, "pgbouncer.ini"]
            self._process = subprocess.Popen(command, stdout=log, **_process_options(self.folder))
        try:
            self._wait_until_listening()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        # Newer versions answer SIGTERM by waiting for their clients to leave.
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self.folder, ignore_errors=True)

    def url_for(self, direct_url: str) -> str:
        """The same database, reached through the pooler."""
        return at_port(direct_url, self.port)

    def new_database(self) -> str:
        return self.url_for(create_database(self._direct))

    def _configuration(self) -> str:
        lines = [
            "[databases]",
            f"* = host={self._login['host']} port={self._login.get('port', 5432)}",
            "[pgbouncer]",
            f"listen_addr = {_HOST}",
            f"listen_port = {self.port}",
            "unix_socket_dir =",
            "auth_type = scram-sha-256",
            "auth_file = users.txt",
            "pool_mode = transaction",
            f"default_pool_size = {self._pool_size}",
            "max_client_conn = 500",
            # By default a client keeps getting the same server connection, which hides reliance on its state.
            "server_round_robin = 1",
            "server_login_retry = 1",
        ]
        return "\n".join(lines) + "\n"

    def _wait_until_listening(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while self._process.poll() is None and time.monotonic() < deadline:
            with socket.socket() as probe:
                if probe.connect_ex((_HOST, self.port)) == 0:
                    return
            time.sleep(0.02)
        raise ServerError(f"pgbouncer did not start:\n{_end_of(self.log)}")


def _has_server(folder: Path) -> bool:
    return all(shutil.which(program, path=folder) for program in ("initdb", "pg_ctl", "postgres"))


def _free_port() -> int:
    # Below the ephemeral range, so that no client socket takes the port while the server is stopped.
    for _ in range(100):
        port = 15_000 + secrets.randbelow(17_000)
        with socket.socket() as probe:
            try:
                probe.bind((_HOST, port))
            except OSError:
                continue
        return port
    raise ServerError("found no free port on loopback")


def _owner() -> tuple[int, int] | None:
    """The user and group to run as, when that is not the caller: both servers refuse to run as root."""
    if not hasattr(os, "geteuid") or os.geteuid() != 0:
        return None
    import pwd  # absent on Windows

    nobody = pwd.getpwnam("nobody")
    return nobody.pw_uid, nobody.pw_gid


def _process_options(folder: Path) -> dict[str, Any]:
    # PGPORT and the like would override the configuration; on macOS Postgres needs a valid locale to start.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PG")} | {"LC_ALL": "C"}
    options = {"cwd": folder, "env": environment, "stdin": subprocess.DEVNULL, "stderr": subprocess.STDOUT}
    if owner := _owner():
        return {**options, "user": owner[0], "group": owner[1], "extra_groups": []}
    return options


def _private_folder(prefix: str) -> Path:
    folder = Path(tempfile.mkdtemp(prefix=prefix))
    _hand_over(folder)
    return folder


def _write(path: Path, text: str) -> None:
    path.write_text(text, encoding="utf-8")
    _hand_over(path)


def _hand_over(path: Path) -> None:
    if owner := _owner():
        os.chown(path, *owner)


def _end_of(log: Path) -> str:
    return log.read_text(encoding="utf-8", errors="replace")[-2000:] if log.exists() else ""
