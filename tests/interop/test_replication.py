"""The change logs of PostgreSQL and MySQL, followed into dynamic tables."""

import contextlib
import hmac
import random
import signal
import threading
import time
import urllib.request

import psycopg
import pymysql
import pytest
from yt.wrapper import YtError

from harness import free_port, wait_until

postgres_only = pytest.mark.parametrize("shop", ["postgres"], indirect=True)
mysql_only = pytest.mark.parametrize("shop", ["mysql"], indirect=True)
TABLE = "(id integer PRIMARY KEY, n integer NOT NULL, body text)"
FOLLOW = "transfer_type = snapshot_and_increment;"


def incompressible(seed):
    """PostgreSQL stores such a value out of line, and leaves it out of the log while it is unchanged."""
    return random.Random(seed).randbytes(4000).hex()


def test_every_kind_of_change(shop):
    shop.sql(f"CREATE TABLE t {TABLE}", f"INSERT INTO t VALUES (1, 0, '{incompressible(1)}'), (2, 0, NULL)")
    with shop.running():
        for statements in [
            ["INSERT INTO t VALUES (3, 0, 'c')", "DELETE FROM t WHERE id = 2"],
            ["UPDATE t SET n = n + 1"],
            ["UPDATE t SET id = id + 10"],
            ["BEGIN", "DELETE FROM t", "ROLLBACK", "BEGIN", "UPDATE t SET id = 5 WHERE id = 13"]
            + ["UPDATE t SET id = 13 WHERE id = 11", "UPDATE t SET id = 11 WHERE id = 5", "COMMIT"],
            ["TRUNCATE t", "INSERT INTO t VALUES (7, 7, NULL)"],
        ]:
            shop.sql(*statements)
            shop.converges("t", "id, n, body")
        assert shop.log().count("taking a snapshot") == 1


@pytest.mark.parametrize(
    ("shop", "metadata"), [("postgres", None), ("mysql", "MINIMAL"), ("mysql", "FULL")], indirect=["shop"]
)
def test_new_columns_and_tables(shop, metadata):
    if metadata:
        shop.sql(f"SET GLOBAL binlog_row_metadata = {metadata}")
    shop.sql(f"CREATE TABLE t {TABLE}", "INSERT INTO t VALUES (1, 0, 'a')")
    with shop.running():
        shop.sql("ALTER TABLE t ADD extra integer", "INSERT INTO t VALUES (2, 0, 'b', 5)")
        shop.converges("t", "id, body, extra")
        assert shop.log().count("taking a snapshot") == (2 if metadata == "MINIMAL" else 1)
        shop.sql("CREATE TABLE heap (n integer)", f"CREATE TABLE u {TABLE}", "INSERT INTO u VALUES (1, 1, 'u')")
        shop.converges("u", "id, n, body")
        assert "heap: it has no primary key" in shop.status()["last_error"]
        shop.sql("INSERT INTO heap VALUES (1)", "UPDATE heap SET n = 2")
    # These meet a stopped transfer, whose log then has rows of several layouts.
    retype = "ALTER n TYPE text" if shop.is_postgres else "MODIFY n text AFTER extra"
    shop.sql("INSERT INTO t VALUES (3, 3, 'c', 3)", "ALTER TABLE t ADD flag integer DEFAULT 9", "UPDATE t SET n = 4")
    shop.sql(f"ALTER TABLE t {retype}", "ALTER TABLE t DROP body", "DELETE FROM t WHERE id = 1")
    shop.sql("DROP TABLE u", f"CREATE TABLE u {TABLE}", "INSERT INTO u VALUES (2, 2, 'v')")
    with shop.running():
        shop.converges("t", "id, n, extra, flag")
        shop.converges("u", "id, n, body")


@postgres_only
def test_partitions_generated_columns_and_rewrites(shop):
    twice = "twice integer GENERATED ALWAYS AS (2 * n) STORED"
    shop.sql(f"CREATE TABLE t (id integer PRIMARY KEY, n integer, {twice}) PARTITION BY RANGE (id)")
    shop.sql(*(f"CREATE TABLE t{n} PARTITION OF t FOR VALUES FROM ({n}) TO ({n + 10})" for n in (0, 10)))
    shop.sql("INSERT INTO t VALUES (1, 1), (2, 2)", f"CREATE TABLE u {TABLE}", "INSERT INTO u VALUES (1, 1)")
    with shop.running():
        for statement in ["UPDATE t SET id = 11, n = 5 WHERE id = 1", "TRUNCATE t0"]:
            shop.sql(statement)
            shop.converges("t", "id, n, twice")
        shop.sql("ALTER TABLE u ALTER n TYPE integer USING n + 1")
        shop.converges("u", "id, n")


@mysql_only
def test_sessions_that_log_in_other_ways(shop):
    shop.sql(f"CREATE TABLE t {TABLE}", "INSERT INTO t VALUES (1, 0, 'a')")
    with shop.running():
        for setting in [
            "binlog_transaction_compression = ON",
            "binlog_row_image = MINIMAL",
            "binlog_format = STATEMENT",
        ]:
            shop.sql("FLUSH BINARY LOGS", f"SET {setting}", f"UPDATE t SET n = n + 1, body = repeat('{setting}', 50)")
            shop.converges("t", "id, n, body")


def test_replication_alone_starts_at_the_present(shop):
    shop.sql(f"CREATE TABLE t {TABLE}", f"INSERT INTO t VALUES (1, 0, '{incompressible(1)}'), (2, 0, NULL)")
    with shop.running(transfer_type="replication"):
        shop.sql("UPDATE t SET n = 1 WHERE id = 1")
        shop.converges("t", "id, n, body", "id = 1")


def test_transforms_apply_to_changes(shop):
    def masked(text):
        return hmac.new(b"a key", text.encode(), "sha256").hexdigest()

    def converges():
        rows = shop.sql("SELECT email, phone, n FROM t WHERE n > 0")
        expected = sorted((masked(email), masked(phone), n) for email, phone, n in rows)
        shop.eventually(lambda: shop.tuples("t", "who, phone, n"), expected)

    shop.sql("CREATE TABLE t (email varchar(50) PRIMARY KEY, phone text NOT NULL, n integer NOT NULL)")
    shop.sql("INSERT INTO t VALUES ('a', '1', 1), ('b', '2', 1), ('c', '3', 0), ('d', '4', 1)")
    transforms = """transforms = [{plugin = filter; options = {expression = "n > 0"}};
        {plugin = mask; options = {columns = [email; phone]}; secrets = {key = {env = MASK_KEY}}};
        {plugin = rename; options = {columns = {email = who}}}]"""
    with shop.running(transforms):
        converges()
        for statement in [
            "DELETE FROM t WHERE email = 'a'",
            "UPDATE t SET n = 1 - n WHERE email <> 'd'",
            "UPDATE t SET email = 'e' WHERE email = 'd'",
        ]:
            shop.sql(statement)
            converges()
    with shop.running(transforms.replace("n > 0", "n >= 0")):
        assert len(shop.rows("t")) == 3


def test_rows_move_between_split_tables(shop):
    shop.sql("CREATE TABLE t (id integer PRIMARY KEY, zone varchar(9) NOT NULL)")
    shop.sql("INSERT INTO t VALUES (1, 'east'), (2, 'west')")
    split = "transforms = [{plugin = split; options = {column = zone}}]"
    if shop.is_postgres:
        assert "REPLICA IDENTITY FULL" in shop.load(FOLLOW + split, code=2)
        shop.sql("ALTER TABLE t REPLICA IDENTITY FULL")

    def found():
        return {(key, zone) for zone in shop.client.list(f"{shop.directory}/t") for (key,) in ids(zone)}

    def ids(zone):
        return shop.tuples(f"t/{zone}", "id")

    with shop.running(split):
        for statements in [
            ["UPDATE t SET zone = 'north' WHERE id = 1"],
            ["TRUNCATE t", "INSERT INTO t VALUES (3, 'east')"],
            ["BEGIN", "UPDATE t SET zone = 'west'", "ALTER TABLE t ADD n integer DEFAULT 1", "COMMIT"],
        ]:
            shop.sql(*statements)
            shop.eventually(found, set(shop.sql("SELECT id, zone FROM t")))


@postgres_only
def test_a_refused_transfer_leaves_no_slot(shop):
    shop.sql("CREATE TABLE t (id integer PRIMARY KEY, tags text[])", "INSERT INTO t VALUES (1, '{a}')")
    explode = "transforms = [{plugin = explode; options = {column = tags}}]"
    assert "cannot be replicated" in shop.load(FOLLOW + explode, code=2)
    shop.load()
    assert "cleanup_policy" in shop.load(FOLLOW, code=2)
    assert "would follow 1 tables" in shop.ytferry("run", shop.spec(FOLLOW + "cleanup_policy = drop"), "--dry-run")
    assert slots(shop) == []


def slots(shop):
    return shop.sql(f"SELECT slot_name FROM pg_replication_slots WHERE database = '{shop.name}'")


@postgres_only
def test_one_runner_at_a_time_with_status_and_metrics(shop):
    shop.sql(f"CREATE TABLE t {TABLE}")
    address = f"127.0.0.1:{free_port()}"
    with shop.running(f'transfer_id = orders; metrics_address = "{address}"'):
        said = shop.ytferry("run", "spec.yson", "--set", 'transaction_timeout="1s"', code=1)
        assert "another run" in said and "orders" in said
        shop.sql("INSERT INTO t VALUES (1, 1)")
        shop.converges("t", "id")
        status = shop.status()
        assert status["running"] and "/" in status["position"] and status["last_error"] is None
        assert b"replicating" in shop.workspace.run("ytferry", "status", "spec.yson").stdout
        metrics = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
        wanted = b'ytferry_rows_total{transfer="orders"} 1\n'
        wait_until("the row is counted", lambda: wanted in metrics(f"http://{address}/metrics").read())
    assert (shop.status()["phase"], shop.status()["running"]) == ("stopped", False)


@mysql_only
def test_a_stalled_runner_cannot_take_rows_back_in_time(shop):
    shop.sql(f"CREATE TABLE t {TABLE}", "INSERT INTO t VALUES (1, 0, NULL)")
    with shop.running() as stalled:
        stalled.send_signal(signal.SIGSTOP)
        shop.sql("UPDATE t SET n = 1")
        expire_locks(shop)
        with shop.running():
            shop.sql("UPDATE t SET n = 2")
            shop.converges("t", "id, n")
            stalled.send_signal(signal.SIGCONT)
            wait_until("the first runner waits for the lock", lambda: "is locked" in shop.log())
            assert shop.tuples("t", "id, n") == [(1, 2)]
        shop.process = stalled


def test_an_idle_transfer_frees_the_log_and_a_lost_log_asks_for_a_snapshot(shop):
    shop.sql(f"CREATE TABLE t {TABLE}", f"CREATE TABLE other {TABLE}")
    with shop.running(source="tables = [t]"):
        shop.fill("other", "n, n, NULL", 1000)
        if shop.is_postgres:
            [(end,)] = shop.sql("SELECT pg_current_wal_lsn()")
            ours = f"pg_replication_slots WHERE database = '{shop.name}'"
            wait_until(
                "the slot moves on", lambda: shop.sql(f"SELECT 1 FROM {ours} AND confirmed_flush_lsn >= '{end}'")
            )
        else:
            newest = shop.sql("FLUSH BINARY LOGS", "SHOW BINARY LOGS")[-1][0]
            wait_until("the position moves on", lambda: shop.status()["position"].startswith(newest))
    shop.sql("INSERT INTO t VALUES (1, 1, NULL)")
    if shop.is_postgres:
        wait_until("the slot is free", lambda: shop.sql(f"SELECT 1 FROM {ours} AND NOT active"))
        shop.sql(f"SELECT pg_drop_replication_slot(slot_name) FROM {ours}")
    else:
        newest = shop.sql("FLUSH BINARY LOGS", "SHOW BINARY LOGS")[-1][0]
        purge = [f"PURGE BINARY LOGS TO '{newest}'", "SHOW BINARY LOGS"]
        wait_until("the old log is gone", lambda: len(shop.sql(*purge)) == 1)
    assert "needs a new snapshot" in shop.ytferry("run", "spec.yson", code=1)
    assert shop.status()["phase"] == "failed" and "needs a new snapshot" in shop.status()["last_error"]

    shop.ytferry("remove-transfer", "spec.yson")
    with shop.running("cleanup_policy = drop", "tables = [t]"):
        shop.converges("t", "id, n")
    shop.ytferry("remove-transfer", "spec.yson")
    assert shop.status()["phase"] == "not_started" and shop.tuples("t", "id") == [(1,)]
    if shop.is_postgres:
        assert slots(shop) == shop.sql("SELECT pubname FROM pg_publication") == []


def expire_locks(shop):
    """Spares the wait for the transactions of a dead runner to time out."""
    with contextlib.suppress(YtError):
        for lock in shop.client.get(f"{shop.directory}/@locks"):
            shop.client.abort_transaction(lock["transaction_id"])


def random_statement(choose):
    table, key, other = choose.choice("ab"), choose.randrange(2000), choose.randrange(2000)
    body = choose.choice(["NULL", f"'{other}'", f"'{incompressible(other)}'"])
    statements = {
        f"INSERT INTO {table} VALUES ({key}, {other}, {body})": 40,
        f"UPDATE {table} SET n = n + 1 WHERE id BETWEEN {key} AND {key + 40}": 30,
        f"UPDATE {table} SET body = {body} WHERE id = {key}": 10,
        f"UPDATE {table} SET id = {other} WHERE id = {key}": 15,
        f"DELETE FROM {table} WHERE id BETWEEN {key} AND {key + 1}": 10,
        "TRUNCATE b": 0.1,
    }
    return choose.choices(list(statements), list(statements.values()))[0]


def random_workload(shop, seed, done):
    """Transactions fail on duplicate keys, on deadlocks and while the server is down, and that is part of it."""
    choose = random.Random(seed)
    while not done.wait(0.02):
        with contextlib.suppress(psycopg.Error, pymysql.Error), shop.connect() as link, link.cursor() as cursor:
            while not done.wait(0.01):
                try:
                    cursor.execute("BEGIN")
                    for _ in range(choose.randint(1, 4)):
                        cursor.execute(random_statement(choose))
                    cursor.execute(choose.choice(["COMMIT"] * 9 + ["ROLLBACK"]))
                except (psycopg.IntegrityError, pymysql.IntegrityError):
                    cursor.execute("ROLLBACK")


def test_the_target_ends_equal_after_kills_and_restarts(shop):
    choose, done = random.Random(7), threading.Event()
    for table in "ab":
        shop.sql(f"CREATE TABLE {table} {TABLE}")
        shop.fill(table, "2 * n, 0, 'first'", 1000)
    shop.spec(f'{FOLLOW} transaction_timeout = "5s"')
    writers = [threading.Thread(target=random_workload, args=[shop, seed, done]) for seed in (1, 2)]
    try:
        for writer in writers:
            writer.start()
        for kill in range(20):
            started = shop.log().count("following the log") if kill else 0
            with shop.start() as shop.process:
                try:
                    # The first kills fall into the start and the snapshot.
                    if kill < 5:
                        wait_until("it copies", lambda: kill < 2 or "taking a snapshot" in shop.log())  # noqa: B023
                    else:
                        shop.eventually(lambda: shop.log().count("following the log") > started, True)  # noqa: B023
                    if kill in (8, 14):
                        shop.server.restart(crash=kill == 14)
                        shop.eventually(lambda: shop.log().count("following the log") > started + 1, True)  # noqa: B023
                    time.sleep(choose.uniform(0, 0.1 if kill < 5 else 1.3))
                    shop.check_alive()
                finally:
                    shop.process.kill()
            if kill != 10:
                expire_locks(shop)
        with shop.running('transaction_timeout = "5s"'):
            done.set()
            for writer in writers:
                writer.join()
            for table in "ab":
                shop.converges(table, "id, n, body")
    finally:
        done.set()
    assert shop.sql("SELECT max(n) FROM a WHERE body = 'first'")[0][0] > 0
