"""Installing and running programs, apart from the developer's own settings."""

import contextlib
import fcntl
import json
import os
import random
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

BINARY = Path(os.environ["YTFERRY_BINARY"])
TOOLS = Path(os.environ["YTFERRY_TOOLS"])
TOKEN = "interop-token"

Command = Sequence[str | Path]

_ports_below_the_ephemeral_range = iter(random.sample(range(20_000, 32_000), 2000))


def conda_programs(*packages: str) -> Path:
    """Install pinned conda-forge packages, such as `seaweedfs=4.18`, once, and return their bin directory."""
    prefix = TOOLS / "conda" / "+".join(packages).replace("=", "-")
    installed = prefix / "installed"
    # Tests run in several processes.
    with (TOOLS / "conda.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not installed.exists():
            create = ["micromamba", "create", "--quiet", "--yes", "--prefix", str(prefix), "--channel", "conda-forge"]
            subprocess.run([*create, *packages], check=True, stdout=sys.stderr)
            installed.touch()
    return prefix / "bin"


def free_port() -> int:
    """A loopback port that is free now, and that no outgoing connection will take before a slow server binds it."""
    for port in _ports_below_the_ephemeral_range:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise RuntimeError("no port is free")


def wait_until(what: str, holds: Callable[[], object], seconds: float = 90) -> None:
    """Poll until `holds` is true. An OSError, such as a refused connection, counts as not yet."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            if holds():
                return
        time.sleep(0.05)
    raise TimeoutError(f"gave up waiting until {what}")


class Workspace:
    """The working and home directory of some programs, and their environment.

    `ytferry`, `yt`, `ytclone` and `python` are on its PATH.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.env = {
            "HOME": str(path),
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), str(BINARY.parent), os.environ["PATH"]]),
            "LANG": "C.UTF-8",
            "YT_TOKEN": TOKEN,
            "YTFERRY_CACHE_DIR": str(TOOLS / "plugin-cache"),
            # Whatever a test leaves unset, no SDK may look for a cloud.
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ENDPOINT_URL": "http://127.0.0.1:1",
            "S3_ENDPOINT": "http://127.0.0.1:1",
        }

    def start(self, command: Command, env: Mapping[str, str] | None = None, **options: Any) -> subprocess.Popen[bytes]:
        """`options` are those of Popen."""
        program = BINARY if command[0] == "ytferry" else command[0]
        options = {"cwd": self.path, "stdin": subprocess.DEVNULL, **options}
        return subprocess.Popen([program, *command[1:]], env={**self.env, **(env or {})}, **options)

    def run(
        self, *command: str | Path, stdin: bytes = b"", env: Mapping[str, str] | None = None, code: int = 0
    ) -> subprocess.CompletedProcess[bytes]:
        """Run a command to its end, and fail unless it exits with `code`."""
        pipe = subprocess.PIPE
        with self.start(command, env, stdin=pipe, stdout=pipe, stderr=pipe) as process:
            try:
                stdout, stderr = process.communicate(stdin, timeout=600)
            finally:
                process.kill()
        if process.returncode != code:
            raise RuntimeError(f"{command} exited with {process.returncode}:\n{stderr.decode(errors='replace')}")
        return subprocess.CompletedProcess(command, code, stdout, stderr)

    def spec(self, keys: str) -> list[str]:
        """Save a spec with these YSON keys, and return the command that runs it."""
        (self.path / "spec.yson").write_text(f"{{{keys}}}")
        return ["ytferry", "run", "spec.yson", "--report", "report.json"]

    def run_spec(self, keys: str, env: Mapping[str, str] | None = None) -> Any:
        """Run a spec with these YSON keys, and return its report."""
        self.run(*self.spec(keys), env=env)
        return json.loads((self.path / "report.json").read_text())

    @contextlib.contextmanager
    def server(
        self, name: str, command: Command, env: Mapping[str, str] | None = None, **options: Any
    ) -> Iterator[subprocess.Popen[bytes]]:
        """Run a server, with its output in NAME.log, and kill it afterwards."""
        with (self.path / f"{name}.log").open("wb") as log:
            process = self.start(command, env, **{"stdout": log, "stderr": log, **options})
        with process:
            try:
                yield process
            finally:
                process.kill()
