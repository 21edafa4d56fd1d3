"""Snapshots and increments of PostgreSQL and MySQL, and how they are reached."""

import contextlib
import json
import threading

import pytest

from harness import wait_until
from harness.databases import PASSWORD

INCREMENTAL = "transfer_type = incremental; cursor_column = at;"


@contextlib.contextmanager
def meanwhile(shop, *statements):
    """Repeat the statements on a connection of their own."""
    done = threading.Event()

    def repeat():
        with shop.connect() as connection, connection.cursor() as cursor:
            while not done.wait(0.005):
                for statement in statements:
                    cursor.execute(statement)

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def test_parallel_ranges_of_all_tables_show_one_moment(shop):
    for table in ("debit", "credit", "credit_old", "other"):
        shop.sql(f"CREATE TABLE {table} (id integer PRIMARY KEY, amount integer NOT NULL, note text)")
    for table in ("debit", "credit"):
        shop.fill(table, "n, 0, repeat('x', 50)", 10_000)
        shop.sql(f"ANALYZE {'' if shop.is_postgres else 'TABLE'} {table}")
    moves = [f"UPDATE {t} SET amount = amount + 1 WHERE id IN (1, 10000)" for t in ("debit", "credit")]
    with meanwhile(shop, "BEGIN", *moves, "COMMIT"):
        shop.load('range_size = "200KB"', 'tables = [debit; "*.credit*"]; exclude = ["*_old"]', "static_load")
    assert sorted(shop.client.list(shop.directory)) == ["credit", "debit"]
    assert shop.report()["ranges"] >= 6
    debit, credit = (shop.tuples(table, "id, amount") for table in ("debit", "credit"))
    assert debit == credit and [key for key, _ in debit] == list(range(1, 10_001))
    assert debit[0][1] == debit[-1][1] > 0
    assert "no table that the source selects" in shop.load(source="tables = [Debit]", code=1)


def test_odd_names_stay_text(shop):
    quote = '"' if shop.is_postgres else "`"
    table, column = (quote + name.replace(quote, quote * 2) + quote for name in (f"я {quote}; x", f"it's {quote}"))
    shop.sql(f"CREATE TABLE {table} ({column} varchar(20) PRIMARY KEY)", f"INSERT INTO {table} VALUES ('a')")
    with shop.running():
        shop.sql(f"UPDATE {table} SET {column} = 'b''c'")
        shop.eventually(lambda: shop.tuples(f"я {quote}; x", f"it's {quote}"), [("b'c",)])


def test_tls_is_verified_and_the_password_is_never_shown(shop):
    shop.sql("CREATE TABLE t (id integer PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    assert "TLS" in shop.load(source="tls = verify", code=1)
    assert PASSWORD not in shop.ytferry("run", shop.spec(source="tls = unverified"), "-vv")
    with shop.running("cleanup_policy = drop", f'ca_file = "{shop.server.ca_file}"'):
        shop.sql("INSERT INTO t VALUES (2)")
        shop.converges("t", "id")
        if shop.is_postgres:
            ours = f"pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE usename = 'ferry' AND datname = '{shop.name}'"
            assert shop.sql(f"SELECT DISTINCT ssl FROM {ours}") == [(True,)]
    assert PASSWORD not in shop.log() + str(shop.client.get(f"{shop.directory}/@"))
    shop.workspace.env["DB_PASSWORD"] = "wrong-secret"
    said = shop.ytferry("run", shop.spec(), "-vv", code=1)
    assert "ferry" in said and "wrong-secret" not in said


@pytest.mark.parametrize("kind", ["static_load", "dynamic_load"])
def test_increments_take_late_and_equal_rows_once(shop, kind):
    def load():
        shop.load(INCREMENTAL, kind=kind)
        assert shop.tuples("t", "id, at") == sorted(shop.sql("SELECT id, at FROM t"))
        return shop.report()["rows"]

    shop.sql("CREATE TABLE t (id integer PRIMARY KEY, at integer NOT NULL)")
    assert load() == 0
    shop.fill("t", "n, n", 100)
    assert load() == 100
    shop.sql("INSERT INTO t VALUES (101, 100)")
    assert load() <= 2
    with shop.connect() as slow, slow.cursor() as cursor:
        cursor.execute("BEGIN")
        cursor.execute("INSERT INTO t VALUES (102, 105)")
        shop.sql("INSERT INTO t VALUES (103, 110)")
        load()
        cursor.execute("COMMIT")
    load()
    assert load() <= 1
    assert "t.at >= 110" in shop.status()["position"]


def test_appends_with_more_equal_cursors_than_are_remembered(shop):
    shop.sql("CREATE TABLE t (id integer PRIMARY KEY, at integer)")
    shop.fill("t", "n, 1", 10_001)
    shop.load(INCREMENTAL, kind="static_load")
    shop.sql("INSERT INTO t VALUES (0, 1)")
    assert "use a finer cursor" in shop.load(INCREMENTAL, kind="static_load", code=1)
    shop.sql("UPDATE t SET at = NULL WHERE id = 0")
    assert "is null in some rows" in shop.load(INCREMENTAL, kind="static_load", code=1)
    shop.sql("UPDATE t SET at = 2 WHERE id = 0")
    shop.load(INCREMENTAL, kind="static_load")
    assert shop.tuples("t", "id") == [(key,) for key in range(10_002)]


@pytest.mark.parametrize("schedule", ["2s", "*/2 * * * * *"])
@pytest.mark.parametrize("shop", ["postgres"], indirect=True)
def test_a_scheduled_snapshot_repeats(shop, schedule):
    shop.sql("CREATE TABLE t (id integer PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    with shop.running(f'schedule = "{schedule}"; cleanup_policy = drop', transfer_type="snapshot"):
        shop.converges("t", "id")
        shop.sql("UPDATE t SET id = 2")
        shop.converges("t", "id")
        shop.sql("ALTER TABLE t RENAME TO u", "ALTER TABLE u DROP CONSTRAINT t_pkey")
        wait_until("the failure is shown", lambda: "key" in (shop.status()["last_error"] or ""))
        shop.sql("ALTER TABLE u ADD PRIMARY KEY (id)")
        shop.converges("u", "id")


@pytest.mark.parametrize("shop", ["postgres"], indirect=True)
def test_keys_that_cannot_go_together_are_refused(shop):
    for keys, reason in [
        (f"{INCREMENTAL} cleanup_policy = drop", "would erase"),
        ("transfer_type = incremental", "needs `cursor_column`"),
        ("transfer_type = replication; cleanup_policy = drop", "copies no rows"),
        ('transfer_type = replication; schedule = "1h"', "takes no `schedule`"),
        ('schedule = "1h"', "needs `cleanup_policy`"),
        ('schedule = "61 * * * *"', "or a cron expression"),
    ]:
        assert reason in shop.load(keys, code=2)
    assert "only to dynamic tables" in shop.load("transfer_type = replication", kind="static_load", code=2)


def test_a_dry_run_says_what_each_endpoint_lacks(shop, minio):
    user, server = f"u{shop.name}", shop.server
    login = "LOGIN PASSWORD" if shop.is_postgres else "IDENTIFIED BY"
    shop.sql(f"CREATE USER {user} {login} 'x'", "CREATE TABLE t (id integer PRIMARY KEY)", "CREATE TABLE heap (n int)")
    shop.sql(f"GRANT SELECT ON {'t' if shop.is_postgres else shop.name + '.*'} TO {user}")
    (shop.workspace.path / "conf").mkdir()
    (shop.workspace.path / "conf/password").write_text("x\n")
    (shop.workspace.path / "conf/endpoints.yson").write_text(
        f"""{{main = {{type = cluster; proxy = "{shop.cluster.url}"}};
        shop = {{type = {server.kind}; url = "{server.url(shop.name)}"; user = {user}; password = {{file = password}}}};
        lake = {{type = s3; url = "s3://bucket/{shop.name}"; endpoint = "{minio.endpoint}"}};
        lost = {{type = s3; url = "s3://no-such-bucket"; endpoint = "{minio.endpoint}"}}}}"""
    )
    shop.workspace.env |= {**minio.env, "S3_ENDPOINT": "http://127.0.0.1:1", "YTFERRY_ENDPOINTS": "conf/endpoints.yson"}

    def run(keys, *flags, code=0):
        return shop.ytferry(*shop.workspace.spec(f'proxy = "@main"; {keys}')[1:], *flags, code=code)

    load = f'type = dynamic_load; output_directory = "{shop.directory}"; source = {{url = "@shop"'
    said = run(f"{load}}}; transfer_type = replication", "--dry-run", code=1)
    assert "endpoint main is ready" in said and "endpoint shop is not ready" in said
    assert "REPLICATION" in said and "heap: it has no primary key" in said
    assert ("GRANT SELECT ON" if shop.is_postgres else "GRANT RELOAD") in said
    assert "endpoint shop is ready" in run(f"{load}; tables = [t]}}", "--dry-run")
    assert not shop.client.exists(shop.directory)
    assert "did you mean `shop`" in run(f"{load.replace('@shop', '@shpo')}}}", code=2)

    shop.sql("INSERT INTO t VALUES (1)")
    run(f"{load.replace('dynamic', 'static')}; tables = [t]}}")
    export = f'type = s3_export; input_paths = ["{shop.directory}/t"]; output_url = "@lake/backup"'
    assert "endpoint lost is not ready" in run(export.replace("lake", "lost"), "--dry-run", code=1)
    run(export)
    run(f'type = s3_restore; input_url = "@lake/backup{shop.directory[1:]}/t"; output_path = "{shop.directory}/u"')
    assert shop.tuples("u", "id") == [(1,)]


@pytest.mark.parametrize("kind", ["static_load", "dynamic_load"])
def test_increments_of_objects_take_the_new_and_the_changed(workspace, west, home, minio, kind):
    def put(name, *rows):
        body = "".join(json.dumps({"id": key, "n": n}) + "\n" for key, n in rows)
        assert minio.request("PUT", f"{home[1:]}/{name}.jsonl", body.encode())[0] == 200

    def load():
        spec = f"""type = {kind}; proxy = "{west.url}"; output_table_path = "{home}/t"; transfer_type = incremental;
            source = {{type = files; url = "s3://bucket{home[1:]}/*.jsonl"}};"""
        return workspace.run_spec(spec + ("key_columns = [id]" if kind == "dynamic_load" else ""), minio.env)["rows"]

    assert load() == 0
    put("a", (1, 1), (2, 1))
    assert [load(), load()] == [2, 0]
    put("b", (3, 1))
    assert load() == 1
    put("b", (3, 2))
    assert [load(), load()] == [1, 0]
    rows = [(row["id"], row["n"]) for row in west.client().read_table(f"{home}/t")]
    assert rows == [(1, 1), (2, 1), *[(3, 1)] * (kind == "static_load"), (3, 2)]
