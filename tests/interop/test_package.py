"""The wheel and the tarball, as someone without the checkout gets them."""

import os
import sys
import tarfile
from pathlib import Path

import pytest

DIST = Path(os.environ["YTFERRY_TOOLS"]).parent / "dist"


@pytest.fixture(scope="module")
def installed(servers):
    """The command from the wheel, in a virtual environment that holds nothing else."""
    (wheel,) = DIST.glob("ytferry-*-py3-none-*.whl")
    servers.run(sys.executable, "-m", "venv", "fresh")
    servers.run(servers.path / "fresh/bin/pip", "install", "--no-index", wheel)
    return servers.path / "fresh/bin/ytferry"


def test_the_quick_start_runs_twice_from_the_wheel(installed, workspace):
    workspace.run(installed, "init", "first")
    specs = sorted((workspace.path / "first").glob("*.yson"))
    for _ in range(2):
        assert workspace.run(installed, "run", *specs).stderr.count(b"done in") == len(specs) > 3


def test_a_new_plugin_builds_from_the_wheel(installed, author):
    author.run(installed, "plugin", "new", "mine")
    author.run("bash", "-e", "-c", 'cd mine; "$0" plugin build; "$0" plugin check', installed)
    assert (author.path / "mine/mine.wasm").read_bytes().startswith(b"\0asm")


def test_the_tarball_has_the_command_its_man_pages_and_completions(workspace):
    (tarball,) = DIST.glob("ytferry-*.tar.gz")
    with tarfile.open(tarball) as archive:
        archive.extractall(workspace.path, filter="data")
    (top,) = workspace.path.glob("ytferry-*")
    assert workspace.run(top / "ytferry", "--version").stdout.startswith(b"ytferry ")
    assert "dry\\-run" in (top / "man/ytferry-run.1").read_text()
    assert {"_ytferry", "ytferry.bash", "ytferry.fish"} <= {path.name for path in top.glob("completions/*")}
    complete = f"source {top}/completions/ytferry.bash; COMP_WORDS=(ytferry remo); COMP_CWORD=1"
    offered = workspace.run("bash", "-c", f"{complete}; _ytferry ytferry remo ytferry; echo $COMPREPLY").stdout
    assert offered == b"remote-copy\n"
