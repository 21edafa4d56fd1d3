"""Real PostgreSQL and MySQL servers on loopback, each with TLS and a user `ferry` who needs a password."""

import contextlib
import datetime
import ipaddress
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psycopg
import pymysql
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from harness.programs import Workspace, conda_programs, free_port, wait_until

USER = "ferry"
PASSWORD = "ferry-secret"


class Server:
    """A server's files are outside the workspace, because PostgreSQL does not run as root and must reach them."""

    kind: str
    scheme: str
    stop_signal: signal.Signals
    crash_signal: signal.Signals
    programs: Path
    process: subprocess.Popen[bytes]

    def __init__(self, workspace: Workspace, directory: Path) -> None:
        self.workspace = workspace
        self.directory = directory
        self.port = free_port()
        self.ca_file = directory / "certificate.pem"
        self.account: dict[str, Any] = {"user": "nobody"} if os.geteuid() == 0 else {}
        _write_certificate(self.ca_file, directory / "key.pem")
        for path in (directory, *directory.iterdir()) if self.account else ():
            shutil.chown(path, "nobody")

    def command(self) -> list[str | Path]:
        raise NotImplementedError

    def connect(self, database: str | None = None) -> Any:
        """A connection of the administrator, which commits each statement."""
        raise NotImplementedError

    def launch(self, command: list[str | Path]) -> subprocess.Popen[bytes]:
        with (self.workspace.path / f"{self.kind}.log").open("ab") as log:
            return self.workspace.start(command, cwd=self.directory, stdout=log, stderr=log, **self.account)

    def start(self) -> None:
        def answers() -> bool:
            if self.process.poll() is not None:
                raise RuntimeError((self.workspace.path / f"{self.kind}.log").read_text())
            with contextlib.suppress(psycopg.OperationalError, pymysql.OperationalError), self.connect():
                return True
            return False

        self.process = self.launch(self.command())
        wait_until(f"{self.kind} answers", answers, seconds=300)

    def restart(self, crash: bool) -> None:
        self.process.send_signal(self.crash_signal if crash else self.stop_signal)
        self.process.wait(300)
        self.start()

    def url(self, database: str) -> str:
        return f"{self.scheme}://{USER}@127.0.0.1:{self.port}/{database}"

    def sql(self, database: str | None, *statements: str) -> list[Any]:
        """Run statements, and return the rows of the last."""
        with self.connect(database) as connection, connection.cursor() as cursor:
            for statement in statements:
                cursor.execute(statement)
            return list(cursor.fetchall()) if cursor.description else []


class Postgres(Server):
    kind, scheme, stop_signal, crash_signal = "postgresql", "postgres", signal.SIGINT, signal.SIGQUIT

    def command(self) -> list[str | Path]:
        settings = [
            "wal_level=logical",
            "fsync=off",
            "max_replication_slots=50",
            "listen_addresses=127.0.0.1",
            "ssl=on",
        ]
        settings += [f"port={self.port}", "unix_socket_directories=", "max_wal_size=8GB", "ssl=on"]
        settings += [f"ssl_cert_file={self.ca_file}", f"ssl_key_file={self.directory / 'key.pem'}"]
        return [self.programs / "postgres", "-D", "data", *(f"--{setting}" for setting in settings)]

    def connect(self, database: str | None = None) -> Any:
        address = f"host=127.0.0.1 port={self.port} user=postgres dbname={database or 'postgres'} sslmode=disable"
        return psycopg.connect(address, autocommit=True)


class MySql(Server):
    kind, scheme, stop_signal, crash_signal = "mysql", "mysql", signal.SIGTERM, signal.SIGKILL

    def command(self) -> list[str | Path]:
        settings = ["mysqlx=off", "bind-address=127.0.0.1", "performance-schema=off", "innodb-redo-log-capacity=32M"]
        settings += [
            f"port={self.port}",
            f"datadir={self.directory / 'data'}",
            "socket=socket",
            "secure-file-priv=NULL",
        ]
        # A killed process loses nothing that it has written, so only the waits for the disk are left out.
        settings += ["sync-binlog=0", "innodb-flush-log-at-trx-commit=2", "innodb-flush-method=nosync"]
        settings += [f"ssl-cert={self.ca_file}", f"ssl-key={self.directory / 'key.pem'}"]
        return [self.programs / "mysqld", "--no-defaults", *(f"--{setting}" for setting in settings)]

    def connect(self, database: str | None = None) -> Any:
        address: dict[str, Any] = {"host": "127.0.0.1", "port": self.port, "ssl_disabled": True}
        return pymysql.connect(**address, user="root", database=database, autocommit=True)


def _write_certificate(certificate_file: Path, key_file: Path) -> None:
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name, day = x509.Name.from_rfc4514_string("CN=interop"), datetime.timedelta(days=1)
    hosts = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), now - day, now + day)
    pem = serialization.Encoding.PEM
    certificate_file.write_bytes(builder.add_extension(hosts, False).sign(key, hashes.SHA256()).public_bytes(pem))
    key_file.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    key_file.chmod(0o600)


@contextlib.contextmanager
def _running(server: Server) -> Iterator[None]:
    try:
        server.start()
        yield
    finally:
        server.process.send_signal(server.crash_signal)
        server.process.wait()


@contextlib.contextmanager
def postgres(workspace: Workspace) -> Iterator[Postgres]:
    with tempfile.TemporaryDirectory() as directory:
        server = Postgres(workspace, Path(directory))
        server.programs = conda_programs("postgresql=18.6")
        server.launch([server.programs / "initdb", "-D", "data", "-U", "postgres", "-E", "UTF8", "--no-sync"]).wait()
        rules = "host all postgres 127.0.0.1/32 trust\nhost all all 127.0.0.1/32 scram-sha-256\n"
        (server.directory / "data/pg_hba.conf").write_text(rules)
        with _running(server):
            server.sql(None, f"CREATE ROLE {USER} LOGIN SUPERUSER PASSWORD '{PASSWORD}'")
            yield server


@contextlib.contextmanager
def mysql(workspace: Workspace) -> Iterator[MySql]:
    with tempfile.TemporaryDirectory() as directory:
        server = MySql(workspace, Path(directory))
        server.programs = conda_programs("mysql-server=9.6.0")
        server.launch([*server.command(), "--initialize-insecure"]).wait()
        with _running(server):
            server.sql(None, f"CREATE USER {USER} IDENTIFIED BY '{PASSWORD}'", f"GRANT ALL ON *.* TO {USER}")
            yield server
