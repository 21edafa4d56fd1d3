"""What a user would write without ytferry: psycopg's binary COPY into the official client's write_table."""

import datetime
import os
import sys
from collections.abc import Iterator
from typing import Any

import psycopg
import yt.wrapper

EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
MICROSECOND = datetime.timedelta(microseconds=1)


def rows(url: str) -> Iterator[dict[str, Any]]:
    with psycopg.connect(url) as connection:
        cursor = connection.cursor()
        with cursor.copy("COPY orders TO STDOUT (FORMAT binary)") as copy:
            copy.set_types(["int8", "int4", "timestamptz", "numeric", "float8", "bool", "text", "text", "text"])
            for key, customer, created, price, weight, is_paid, status, email, note in copy.rows():
                yield {
                    "id": key,
                    "customer": customer,
                    "created": (created - EPOCH) // MICROSECOND,
                    "price": (int(price.scaleb(2)) + (1 << 63)).to_bytes(8),
                    "weight": weight,
                    "is_paid": is_paid,
                    "status": status,
                    "email": email,
                    "note": note,
                }


def main() -> None:
    url, proxy, table = sys.argv[1:]
    # Its fastest settings on loopback.
    config = {"proxy": {"content_encoding": "identity"}, "write_retries": {"enable": False}}
    yt.wrapper.YtClient(proxy, os.environ["YT_TOKEN"], config).write_table(table, rows(url), format="yson")


if __name__ == "__main__":
    main()
