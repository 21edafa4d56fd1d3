"""Runs every fenced block of a page of the manual, from top to bottom.

| The block opens with | What is done with it |
|---|---|
| `sh` | run by bash |
| `yson` | run as a spec |
| either, and `until-stopped` | started; it must stay up, and end well on Ctrl-C |
| any language, and `name=FILE` | saved as that file |
| `text` | the flags after `ytferry COMMAND` must be in that command's help |
"""

import contextlib
import os
import re
import signal
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path

from harness.programs import Command, Workspace

FENCE = re.compile(r"^```(\w*)([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def run_page(page: Path, workspace: Workspace, replacements: Mapping[str, str]) -> None:
    """`replacements` maps what the examples name, such as an address, to what stands in for it."""
    with contextlib.ExitStack() as running:
        for language, marks, text in FENCE.findall(page.read_text()):
            for example, real in replacements.items():
                text = text.replace(example, real)
            if name := re.search(r"name=(\S+)", marks):
                (workspace.path / name[1]).parent.mkdir(parents=True, exist_ok=True)
                (workspace.path / name[1]).write_text(text)
                continue
            if language == "text":
                _check_flags(workspace, text)
                continue
            assert language in ("sh", "yson"), f"nothing runs a `{language}` block without a name"
            if language == "yson":
                (workspace.path / "block.yson").write_text(text)
                text = "ytferry run block.yson"
            command = ["bash", "-e", "-o", "pipefail", "-c", text]
            if "until-stopped" in marks:
                running.enter_context(_until_stopped(workspace, command))
            else:
                workspace.run(*command)


@contextlib.contextmanager
def _until_stopped(workspace: Workspace, command: Command) -> Iterator[None]:
    with workspace.start(command, start_new_session=True, stderr=subprocess.PIPE) as process:
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                raise AssertionError(f"{command} did not stay up: {process.communicate(timeout=3)[1].decode()}")
            yield
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGINT)
        stderr = process.communicate(timeout=60)[1]
        assert process.returncode in (0, 130, -signal.SIGINT), stderr.decode()


def _check_flags(workspace: Workspace, text: str) -> None:
    for command, rest in re.findall(r"^ytferry((?: [a-z][a-z-]*)+)( .*)?$", text, re.MULTILINE):
        shown = workspace.run("ytferry", *command.split(), "--help").stdout.decode()
        for flag in re.findall(r"--[a-z][a-z0-9-]*", rest):
            assert flag in shown, f"ytferry{command} has no {flag}"
