"""Vanilla operations of the embedded cluster, and those of the cluster executor, as the `yt` command sees them."""

import json

from yt import yson

import awkward
from harness.programs import TOKEN, wait_until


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
