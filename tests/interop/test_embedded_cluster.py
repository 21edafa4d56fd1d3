"""The official clients against the embedded cluster, with no ytferry operation in between."""

import json
import os
import signal

import pytest
from yt.wrapper.errors import YtCypressTransactionLockConflict, YtOperationFailedError, YtResponseError

import awkward
from harness.cluster import served_cluster


def test_the_yt_command_handles_nodes_files_and_json(east, home):
    east.yt("write-table", f"{home}/t", "--format", "json", stdin=b'{"a": 1}{"b": [null, 18446744073709551615]}')
    east.yt("write-file", f"{home}/f", stdin=bytes(range(256)))
    east.yt("move", f"{home}/f", f"{home}/moved")
    east.yt("link", f"{home}/t", f"{home}/link")
    assert east.yt("list", home).split() == [b"link", b"moved", b"t"]
    assert east.yt("read-file", f"{home}/moved", "--offset", "250") == bytes(range(250, 256))
    assert json.loads(east.yt("read-table", f"{home}/link[#1]", "--format", "json")) == {"b": [None, 2**64 - 1]}


def test_the_yt_command_runs_a_remote_copy(east, west, home):
    east.client().write_table(f"{home}/t", [{"a": 1}])
    west.yt("remote-copy", "--src", f"{home}/t", "--dst", f"{home}/t", "--cluster", "east")
    assert list(west.client().read_table(f"{home}/t")) == [{"a": 1}]
    with pytest.raises(YtOperationFailedError, match="Cannot find cluster"):
        west.client().run_remote_copy(f"{home}/t", f"{home}/t", cluster_name="north")


def test_transactions_and_parallel_transfers(east, home):
    client = east.client(
        write_parallel={"enable": True, "max_thread_count": 3},
        read_parallel={"enable": True, "data_size_per_thread": 20_000},
        write_retries={"chunk_size": 20_000},
    )
    rows = [{"n": n} for n in range(10_000)]
    with client.Transaction():
        client.write_table(f"{home}/t", rows)
        with pytest.raises(YtCypressTransactionLockConflict):
            east.client().create("table", f"{home}/t")
    assert list(client.read_table(f"{home}/t")) == rows


def test_the_client_sees_a_read_fail_midway(servers, east, home):
    client = east.client(read_retries={"enable": False}, proxy={"accept_encoding": "identity"})
    client.write_table(f"{home}/t", [{"s": "x" * 1000}] * 1000)
    client.write_table(f"<append=%true>{home}/t", [{"s": "last"}])
    (servers.path / "east/chunks" / client.get(f"{home}/t/@chunk_ids/1")).unlink()
    with pytest.raises(YtResponseError, match="cannot be read"):
        list(client.read_table(f"{home}/t"))


@pytest.mark.parametrize("table_format", ["yson", "skiff"])
def test_ytclone_exports_and_restores(workspace, east, west, home, minio, table_format):
    for name, (attributes, rows) in awkward.TABLES.items():
        attributes = awkward.yson.loads(f"{{{attributes}}}".encode())
        east.client().create("table", f"{home}/{name}", attributes=attributes)
        east.client().write_table(f"{home}/{name}", rows.encode(), format="yson", raw=True)
    url = f"s3://{minio.bucket}/embedded"
    workspace.run("ytclone", home, url, "--yt-proxy", east.url, "--table-format", table_format, env=minio.env)
    workspace.run("ytclone", url + home[1:], home, "--yt-proxy", west.url, env=minio.env)
    for name, (_, rows) in awkward.TABLES.items():
        restored = west.client().read_table(f"{home}/{name}", format="yson", raw=True).read()
        assert awkward.canonical(restored, "list_fragment") == awkward.canonical(rows, "list_fragment")


def test_the_yt_command_works_a_dynamic_table(east, home):
    table = f"{home}/t"

    def rows(*arguments, stdin=b""):
        return [json.loads(line) for line in east.yt(*arguments, "--format", "json", stdin=stdin).splitlines()]

    schema = "[{name=k;type=int64;sort_order=ascending};{name=v;type=string}]"
    east.yt("create", "table", table, "--attributes", f"{{dynamic=%true;schema={schema}}}")
    east.yt("reshard-table", table, "[]", "[2]", "--sync")
    east.yt("mount-table", table, "--sync")
    rows("insert-rows", table, stdin=b'{"k": 2, "v": "b"}{"k": 1, "v": "a"}{"k": 3}')
    rows("delete-rows", table, stdin=b'{"k": 3}')
    expected = [{"k": 1, "v": "a"}, {"k": 2, "v": "b"}]
    assert rows("lookup-rows", table, stdin=b'{"k": 3}{"k": 2}') == expected[1:]
    assert rows("select-rows", f"* from [{table}] where k < 2") == expected[:1]
    assert rows("read-table", table) == []
    east.yt("freeze-table", table, "--sync")
    assert rows("read-table", table) == expected
    east.yt("unmount-table", table, "--sync")
    assert rows("read-table", f"{table}[2:]") == expected[1:]


def test_the_yt_command_sorts_and_merges(east, home):
    client = east.client()
    client.write_table(f"{home}/a", [{"k": 3}, {"k": 1}])
    client.write_table(f"{home}/b", [{"k": 2}])
    for name in "ab":
        east.yt("sort", "--src", f"{home}/{name}", "--dst", f"{home}/{name}", "--sort-by", "k")
    east.yt("merge", "--src", f"{home}/a", "--src", f"{home}/b", "--dst", f"{home}/c", "--mode", "sorted")
    assert list(client.read_table(f"{home}/c")) == [{"k": 1}, {"k": 2}, {"k": 3}]


def test_acknowledged_rows_survive_a_kill(workspace):
    schema = [{"name": "k", "type": "int64", "sort_order": "ascending"}, {"name": "v", "type": "string"}]
    rows = [{"k": key, "v": "x"} for key in range(70)]
    with served_cluster(workspace, "killed") as cluster:
        client = cluster.client()
        client.create("table", "//home/t", attributes={"dynamic": True, "schema": schema})
        client.mount_table("//home/t", sync=True)
        for row in rows:
            client.insert_rows("//home/t", [row])
        os.kill(cluster.pid, signal.SIGKILL)
    with served_cluster(workspace, "killed") as cluster:
        assert list(cluster.client().select_rows("* from [//home/t] order by k limit 100")) == rows
