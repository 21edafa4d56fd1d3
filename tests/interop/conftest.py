"""Fixtures for all interop tests. Servers last for the session; each test has a Cypress directory of its own."""

import uuid

import pytest

import harness
import harness.databases
from transfers import Shop


@pytest.fixture(scope="session")
def servers(tmp_path_factory):
    """The workspace that holds the servers' data and logs."""
    return harness.Workspace(tmp_path_factory.mktemp("servers"))


@pytest.fixture
def workspace(tmp_path):
    return harness.Workspace(tmp_path)


@pytest.fixture(scope="session")
def east(servers):
    with harness.served_cluster(servers, "east") as cluster:
        yield cluster


@pytest.fixture(scope="session")
def west(servers, east):
    """A second cluster, which knows the first as `east`."""
    with harness.served_cluster(servers, "west") as cluster:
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
    if reporter.stats.get("skipped") or reporter.stats.get("xfailed"):
        reporter.write_line("\nan interop test may not be skipped", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
