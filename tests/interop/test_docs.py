"""The manual's examples and links."""

import re
from pathlib import Path

import pytest

import harness
from harness.databases import PASSWORD
from harness.manual import FENCE, run_page

ROOT = Path(__file__).parents[2]
# The plugin guide needs compilers, and test_plugin_guide.py follows it.
PAGES = [ROOT / "README.md", *(page for page in sorted(ROOT.glob("docs/*.md")) if page.name != "plugins.md")]
LINK = re.compile(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)")
SAMPLE = "//home/events"


@pytest.fixture
def stand_ins(workspace, minio):
    """Starts what the manual's examples name, and maps each name to what stands in for it."""
    with (
        harness.served_cluster(workspace, ".east") as east,
        harness.served_cluster(workspace, ".west", "--allow-jobs") as west,
    ):
        west.client().set("//sys/clusters/east", {"proxy": east.url})
        workspace.env.update(minio.env, YT_PROXY=west.url, YT_SOURCE_TOKEN="", MASK_KEY="example")
        workspace.run("ytferry", "init", "quickstart")
        first = min((workspace.path / "quickstart").glob("*.yson"))
        for cluster in (east, west):
            workspace.run("ytferry", "run", first, f"--set=proxy={cluster.url}", f"--set=output_table_path={SAMPLE}")
        bucket = harness.S3(minio.endpoint, minio.pid, workspace.path.name.lower().replace("_", "-"))
        assert bucket.request("PUT")[0] == 200
        yield {
            "https://east.example": east.url,
            "https://west.example": west.url,
            "https://s3.example": minio.endpoint,
            "east.token": "token",
            "s3://bucket": f"s3://{bucket.bucket}",
            "127.0.0.1:8000": f"127.0.0.1:{harness.free_port()}",
            # The binary under test stands in for a release build of it.
            "cargo run --release -- run specs/quickstart": "ytferry run quickstart",
            # These build or test the project, and this test is a step of that.
            "cargo ": "true ",
            "pip install": "true",
        }


def new_shop(server, name):
    server.sql(None, f"CREATE DATABASE {name}")
    orders = "CREATE TABLE orders (id integer PRIMARY KEY, updated_at timestamp NOT NULL)"
    server.sql(name, orders, "INSERT INTO orders VALUES (1, now())")
    return server.url(name)


@pytest.mark.parametrize("page", [page for page in PAGES if FENCE.search(page.read_text())], ids=lambda page: page.stem)
def test_every_block_runs(page, workspace, stand_ins, request):
    workspace.env.update(PGPASSWORD=PASSWORD, MYSQL_PWD=PASSWORD)
    for scheme in ("postgres", "mysql"):
        if (example := f"{scheme}://db.example/shop") in page.read_text():
            stand_ins[example] = new_shop(
                request.getfixturevalue(scheme), f"manual_{page.stem.replace('-', '_').lower()}"
            )
    if "ytferry plugin build" in page.read_text():
        request.getfixturevalue("author")
    run_page(page, workspace, stand_ins)


def anchors(page):
    headings = re.findall(r"^#+ (.*)$", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere_and_the_readme_lists_every_page():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    for page in pages:
        for target, anchor in LINK.findall(FENCE.sub("", page.read_text())):
            linked = page.parent / target if target else page
            assert linked.exists(), f"{page.name} links to {target}"
            assert not anchor or anchor in anchors(linked), f"{page.name} links to {target}#{anchor}"
    assert [page.name for page in pages[1:] if f"(docs/{page.name})" not in pages[0].read_text()] == []
