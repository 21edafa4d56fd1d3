"""Fixtures for all interop tests. Servers last for the session; each test has a Cypress directory of its own."""

import os
import uuid
from pathlib import Path

import pytest

import harness
import harness.databases
from harness.programs import TOOLS
from transfers import Shop


@pytest.fixture(scope="session")
def servers(tmp_path_factory):
    """The workspace that holds the servers' data and logs."""
    return harness.Workspace(tmp_path_factory.mktemp("servers"))


@pytest.fixture
def workspace(tmp_path):
    return harness.Workspace(tmp_path)


@pytest.fixture
def author(workspace):
    """A workspace with a Rust toolchain for WebAssembly. All projects share their compiled dependencies."""
    rust = harness.conda_programs("rust=1.96.0", "rust-std-wasm32-unknown-unknown=1.96.0")
    workspace.env |= {
        "PATH": f"{rust}{os.pathsep}{workspace.env['PATH']}",
        "CARGO_HOME": os.environ.get("CARGO_HOME", str(Path.home() / ".cargo")),
        "CARGO_TARGET_DIR": str(TOOLS / "plugin-target"),
        # A Python component differs from build to build, so a lasting cache would only grow.
        "YTFERRY_CACHE_DIR": str(workspace.path / ".cache"),
    }
    return workspace


@pytest.fixture(scope="session")
def east(servers):
    with harness.served_cluster(servers, "east") as cluster:
        yield cluster


@pytest.fixture(scope="session")
def west(servers, east):
    """A second cluster, which knows the first as `east`."""
    with harness.served_cluster(servers, "west", "--allow-jobs") as cluster:
        cluster.client().set("//sys/clusters/east", {"proxy": east.url})
        yield cluster


@pytest.fixture
def home(east, west):
    """An empty directory on both clusters."""
    path = f"//home/{uuid.uuid4().hex}"
    for cluster in (east, west):
        cluster.client().create("map_node", path)
    return path


@pytest.fixture(scope="session")
def minio(servers):
    with harness.minio(servers) as s3:
        yield s3


@pytest.fixture(scope="session")
def seaweedfs(servers):
    with harness.seaweedfs(servers) as s3:
        yield s3


@pytest.fixture(scope="session")
def postgres(servers):
    with harness.databases.postgres(servers) as server:
        yield server


@pytest.fixture(scope="session")
def mysql(servers):
    with harness.databases.mysql(servers) as server:
        yield server


@pytest.fixture(params=["postgres", "mysql"])
def shop(request, workspace, west):
    """An empty database of each kind, to be loaded into `west`."""
    return Shop(request.getfixturevalue(request.param), workspace, west)


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if reporter and (reporter.stats.get("skipped") or reporter.stats.get("xfailed")):
        reporter.write_line("\nan interop test may not be skipped", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
