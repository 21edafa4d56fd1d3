"""ytferry and the real ytclone read, and skip, each other's archives on MinIO."""

import random
import re

import pytest

import awkward

SOURCE = "//home/archived"
PASSWORD = {"YTCLONE_ENCRYPTION_PASSWORD": "public-test-password-not-a-secret-0123456789"}
TOOLS = {"ytferry": ["ytferry", "clone"], "ytclone": ["ytclone"]}
# The flags of an export, and those of a restore.
VARIANTS = {
    "yson": (["--part-size-mib", "1"], []),
    "skiff": (["--table-format", "skiff", "--compression-level", "1"], []),
    "encrypted": (["--encrypt"], ["--encrypt"]),
}
NODES = len(awkward.TABLES) + 5
BYTES = random.Random(1).randbytes(6_000_000)


@pytest.fixture(scope="module")
def original(east):
    awkward.write_tables(east, SOURCE)
    client, schema = east.client(), [{"name": "k", "type": "int64", "sort_order": "ascending"}]
    client.create("table", f"{SOURCE}/é %/long", recursive=True, attributes={"schema": schema})
    client.write_table(f"{SOURCE}/é %/long", ({"k": n} for n in range(150_000)))
    client.write_file(f"{SOURCE}/file", BYTES)
    client.create("document", f"{SOURCE}/document", attributes={"value": {"b": [1, None], "a": "x"}})
    return contents(east, SOURCE)


def contents(cluster, root):
    client = cluster.client()
    found = {"names": sorted(client.list(root)), "document": client.get(f"{root}/document")}
    found["file"] = client.read_file(f"{root}/file").read() == BYTES
    for name in [*awkward.TABLES, "é %/long"]:
        rows = client.read_table(f"{root}/{name}", format="yson", raw=True).read()
        keys = ["schema", "optimize_for", "compression_codec", "erasure_codec", "note", "nested"]
        attributes = client.get(f"{root}/{name}/@", attributes=keys, format="yson")
        found[name] = (
            awkward.canonical(attributes),
            rows if "long" in name else awkward.canonical(rows, "list_fragment"),
        )
    return found


def clone(workspace, s3, cluster, tool, *arguments):
    """Return how many nodes were copied and how many skipped."""
    log = workspace.run(*TOOLS[tool], *arguments, "--yt-proxy", cluster.url, env=s3.env | PASSWORD).stderr.decode()
    return tuple(map(int, re.search(r"copy_finished completed=(\d+) skipped=(\d+) failed=0", log).groups()))


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(("first", "second"), [("ytferry", "ytclone"), ("ytclone", "ytferry")])
def test_one_tool_goes_on_where_the_other_stopped(workspace, minio, east, west, home, original, first, second, variant):
    prefix, (export, restore) = f"s3://bucket/{home[-8:]}", VARIANTS[variant]
    archive = f"{prefix}/home/archived"
    assert clone(workspace, minio, east, first, SOURCE, prefix, *export) == (NODES, 0)
    assert clone(workspace, minio, east, second, SOURCE, prefix, *export) == (0, NODES)
    assert clone(workspace, minio, west, second, archive, f"{home}/copy", *restore) == (NODES, 0)
    assert contents(west, f"{home}/copy") == original
    assert clone(workspace, minio, west, first, archive, f"{home}/copy", *restore) == (0, NODES)


def test_ytclone_tolerates_history_links_and_names_that_it_refuses(workspace, minio, east, west, home):
    client, prefix = east.client(), f"s3://bucket/{home[-8:]}"
    export = f'type=s3_export;proxy="{east.url}";input_paths=["{home}"];output_url="{prefix}"'
    client.write_table(f"{home}/t", [{"version": 1}])
    clone(workspace, minio, east, "ytclone", home, prefix)
    assert workspace.run_spec(export, minio.env)["copied_nodes"] == 0
    client.write_table(f"{home}/t", [{"version": 2}])
    client.write_table(rf"{home}/a\@b", [{"odd": True}])
    client.link(f"{home}/t", f"{home}/link")
    assert workspace.run_spec(export, minio.env)["counts"]["bytes of history"] > 0

    clone(workspace, minio, west, "ytclone", f"{prefix}{home[1:]}", f"{home}/copy")
    assert west.client().list(f"{home}/copy") == ["t"]
    assert list(west.client().read_table(f"{home}/copy/t")) == [{"version": 2}]
    restore = f'type=s3_restore;proxy="{west.url}";input_url="{prefix}{home[1:]}";output_path="{home}/copy"'
    assert workspace.run_spec(restore, minio.env)["unchanged_nodes"] == 2
    assert sorted(west.client().list(f"{home}/copy")) == ["a@b", "link", "t"]


def test_a_round_trip_on_seaweedfs(workspace, seaweedfs, east, west, home, original):
    export = f'type=s3_export;proxy="{east.url}";input_paths=["{SOURCE}"];output_url="s3://bucket/p"'
    workspace.run_spec(f"{export};s3={{piece_size_mib=5}}", seaweedfs.env)
    assert workspace.run_spec(f"{export};table_format=skiff", seaweedfs.env)["copied_nodes"] == len(awkward.TABLES) + 1
    workspace.run("ytferry", "verify", "spec.yson", "--rows", env=seaweedfs.env)
    restore = f'type=s3_restore;proxy="{west.url}";input_url="s3://bucket/p/home/archived";output_path="{home}/copy"'
    workspace.run_spec(restore, seaweedfs.env)
    assert contents(west, f"{home}/copy") == original
