"""The `yt` command writes tables, ytferry copies them, and `yt` reads back the same."""

import hashlib
import hmac

import pytest

import awkward

ROUTES = ["native", "relay", "transcode"]


@pytest.fixture(scope="module")
def originals(east):
    """The attributes of each awkward table in //home/originals."""
    awkward.write_tables(east, "//home/originals")
    return {name: awkward.read_attributes(east, f"//home/originals/{name}") for name in awkward.TABLES}


def copy(workspace, west, source, destination, keys, env=None):
    paths = f'input_table_paths=["{source}"];output_table_path="{destination}"'
    return workspace.run_spec(f'type=remote_copy;proxy="{west.url}";cluster_name=east;{paths};{keys}', env)


@pytest.mark.parametrize("name", awkward.TABLES)
@pytest.mark.parametrize("route", ROUTES)
def test_rows_schema_and_attributes_arrive(workspace, west, home, originals, route, name):
    copy(workspace, west, f"//home/originals/{name}", f"{home}/t", f"route={route};copy_attributes=%true")
    assert awkward.read_rows(west, f"{home}/t") == awkward.canonical(awkward.TABLES[name][1], "list_fragment")
    assert awkward.read_attributes(west, f"{home}/t") == originals[name]
    assert "note" in originals[name]


@pytest.mark.parametrize("route", ROUTES)
def test_a_table_of_many_ranges_keeps_its_order(workspace, east, west, home, route):
    schema = [{"name": "k", "type": "int64", "sort_order": "ascending"}, {"name": "v", "type": "string"}]
    rows = [{"k": n // 7, "v": hashlib.sha256(str(n).encode()).hexdigest() * (n % 5)} for n in range(20_000)]
    east.client().create("table", f"{home}/t", attributes={"schema": schema})
    east.client().write_table(f"{home}/t", rows)
    copy(workspace, west, f"{home}/t", f"{home}/t", f"route={route};range_size=200000")
    assert list(west.client().read_table(f"{home}/t")) == rows
    assert list(west.client().read_table(f"{home}/t[1000]")) == rows[7000:7007]
    assert (west.client().get(f"{home}/t/@chunk_count") > 1) == (route != "native")


def test_mask_gives_what_pythons_hmac_gives(workspace, east, west, home):
    east.client().write_table(f"{home}/t", [{"email": "é@example.com", "n": 1}, {"email": None, "n": 2}])
    mask = "transforms=[{plugin=mask;options={columns=[email]};secrets={key={env=MASK_KEY}}}]"
    copy(workspace, west, f"{home}/t", f"{home}/t", mask, {"MASK_KEY": "sesame"})
    digest = hmac.new(b"sesame", "é@example.com".encode(), "sha256").hexdigest()
    assert list(west.client().read_table(f"{home}/t")) == [{"email": digest, "n": 1}, {"email": None, "n": 2}]
