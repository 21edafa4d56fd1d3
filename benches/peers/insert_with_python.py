"""`insert_with_python.py PROXY TABLE FILE`: JSON lines into a dynamic table, with the official client."""

import itertools
import json
import os
import sys

import yt.wrapper

BATCH_ROWS = 20_000


def main() -> None:
    proxy, table, path = sys.argv[1:]
    # The default, gzip, is slower on loopback.
    client = yt.wrapper.YtClient(proxy, os.environ["YT_TOKEN"], config={"proxy": {"content_encoding": "identity"}})
    with open(path, "rb") as lines:
        while rows := [json.loads(line) for line in itertools.islice(lines, BATCH_ROWS)]:
            client.insert_rows(table, rows)


if __name__ == "__main__":
    main()
