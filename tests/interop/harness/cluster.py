"""A served embedded cluster, as the official clients see it."""

import contextlib
import subprocess
from collections.abc import Iterator
from typing import Any

from harness.programs import TOKEN, Workspace


class Cluster:
    def __init__(self, workspace: Workspace, url: str, pid: int) -> None:
        self.workspace = workspace
        self.url = url
        self.pid = pid

    def yt(self, *arguments: str, stdin: bytes = b"") -> bytes:
        """Run the `yt` command, and return its output."""
        return self.workspace.run("yt", "--proxy", self.url, *arguments, stdin=stdin).stdout

    def client(self, **config: Any) -> Any:
        """The official Python client, which spares each call the half second that `yt` takes to start."""
        import yt.wrapper

        return yt.wrapper.YtClient(self.url, token=TOKEN, config=config)


@contextlib.contextmanager
def served_cluster(workspace: Workspace, name: str, *flags: str) -> Iterator[Cluster]:
    """Serve the directory NAME of the workspace on a free loopback port, behind the workspace's token."""
    (workspace.path / "token").write_text(TOKEN)
    command = ["ytferry", "cluster", "serve", name, "--listen", "127.0.0.1:0", "--token-file", "token", *flags]
    with workspace.server(name, command, stdout=subprocess.PIPE) as process:
        url = process.stdout.readline().decode().strip() if process.stdout else ""
        if not url:
            raise RuntimeError((workspace.path / f"{name}.log").read_text())
        yield Cluster(workspace, url, process.pid)
