"""Vanilla operations of the embedded cluster, and those of the cluster executor, as the `yt` command sees them."""

import json

import pytest
from yt import yson

import awkward
from harness.databases import PASSWORD
from harness.programs import BINARY, TOKEN, wait_until
from test_database_sources import meanwhile
from transfers import Shop


@pytest.fixture
def stand_in(workspace):
    """A script that runs the binary with the tests' compiled plugins, which an unoptimised job is slow to make."""
    script = workspace.path / "stand-in"
    script.write_text(f"#!/bin/sh\nYTFERRY_CACHE_DIR='{workspace.env['YTFERRY_CACHE_DIR']}' exec '{BINARY}' job\n")
    return script


def test_yt_lists_the_executors_operation_and_its_jobs(workspace, east, west, home):
    rows = [{"n": n, "text": "x" * 100} for n in range(1000)]
    east.client().write_table(f"{home}/t", rows)
    workspace.run_spec(
        f"""type=remote_copy; proxy="{west.url}"; cluster_name=east; input_paths=["{home}/t"]; output_path="{home}/t";
        range_size=10000; title="{home}"; executor={{type=cluster; job_count=3}}"""
    )
    assert awkward.read_rows(west, f"{home}/t") == awkward.read_rows(east, f"{home}/t")

    listing = west.yt("list-operations", "--type", "vanilla", "--format", "json")
    [operation] = [listed for listed in json.loads(listing)["operations"] if listed["spec"].get("title") == home]
    assert operation["state"] == "completed"
    assert TOKEN.encode() not in listing + west.yt("get-operation", operation["id"])
    assert [job["state"] for job in west.client().list_jobs(operation["id"])["jobs"]] == ["completed"] * 3


def test_a_job_gets_its_cookie_and_the_vault(west):
    task = {"job_count": 2, "command": 'echo "$YT_TASK_NAME $YT_JOB_COOKIE $YT_SECURE_VAULT_word" >&2'}
    spec = {"tasks": {"greet": task}, "secure_vault": {"word": "sesame"}}
    started = west.yt("execute", "start_operation", yson.dumps({"operation_type": "vanilla", "spec": spec}).decode())
    client, operation = west.client(), yson.loads(started)["operation_id"]
    wait_until("the operation ends", lambda: client.get_operation(operation)["state"] == "completed")
    said = [client.get_job_stderr(operation, job["id"]).read() for job in client.list_jobs(operation)["jobs"]]
    assert sorted(said) == [b"greet 0 sesame\n", b"greet 1 sesame\n"]


def test_jobs_read_one_moment_of_postgresql(workspace, west, postgres, stand_in):
    shop = Shop(postgres, workspace, west)
    shop.sql("CREATE TABLE t (id integer PRIMARY KEY, moves integer, price numeric(9, 2), at date, tags text[])")
    shop.fill("t", "n, 0, n / 7.0, date '2020-01-01' + n, ARRAY['я', NULL]", 3000)
    shop.sql("ANALYZE t")

    def load(executor, kind="static_load"):
        keys = f'range_size = "25KB"; cleanup_policy = drop; {executor}'
        said = shop.load(keys, f'ca_file = "{postgres.ca_file}"', kind)
        assert PASSWORD not in said and shop.report()["ranges"] >= 8
        return shop.rows("t")

    def jobs(count, twice="%false"):
        testing = f"operation_spec = {{testing = {{duplicate_jobs = {twice}}}}}"
        return f'executor = {{type = cluster; job_count = {count}; binary = "{stand_in}"; {testing}}}'

    local = load("")
    assert len(local) == 3000
    for executor in (jobs(1), jobs(3, "%true"), jobs(8)):
        assert load(executor) == local
    assert PASSWORD.encode() not in west.yt("list-operations", "--type", "vanilla")

    west.client().remove(f"{shop.directory}/t")
    with meanwhile(shop, "UPDATE t SET moves = moves + 1 WHERE id IN (1, 1500, 3000)"):
        rows = load(jobs(3), "dynamic_load")
    assert [row["id"] for row in rows] == list(range(1, 3001))
    assert rows[0]["moves"] == rows[1499]["moves"] == rows[-1]["moves"]


def test_jobs_cannot_share_a_snapshot_of_mysql(workspace, west, mysql):
    shop = Shop(mysql, workspace, west)
    shop.sql("CREATE TABLE t (id integer PRIMARY KEY)")
    assert "remove `executor`" in shop.load("executor = {type = cluster; job_count = 2}", code=2)
    assert not shop.client.exists(shop.directory)
