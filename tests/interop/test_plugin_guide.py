"""Plugins as their authors make them: the guide word for word, and each project that `plugin new` writes."""

import json
from pathlib import Path

import pytest

from harness.manual import FENCE, run_page

GUIDE = Path(__file__).parents[2] / "docs/plugins.md"
MORE_TRANSFORMS = """

@transform(reads=["point"], writes={"axis": "utf8", "steps": "list<int64>"}, drops=["point"], multiplies=True)
def axes(row, options):
    print("looking at", row["point"])
    return ({"axis": axis, "steps": list(range(length))} for axis, length in row["point"].items())


@transform(reads=[], options={"does": ""})
def wrong(row, options):
    while options["does"] == "loop":
        pass
    return open("sample.yson") if options["does"] == "open" else row["point"]
"""


def bash(workspace, script):
    return workspace.run("bash", "-e", "-c", script).stdout.decode()


def rows(json_lines):
    return [json.loads(line) for line in json_lines.splitlines()]


def test_the_guide_word_for_word(author):
    run_page(GUIDE, author, {})
    [shown] = [text for language, _, text in FENCE.findall(GUIDE.read_text()) if language == "text"]
    assert rows(bash(author, "ytferry read //tmp/people --proxy local://west --format json")) == rows(shown)


def test_a_new_rust_transform_runs_from_s3(author, minio):
    bash(author, "ytferry plugin new mine && cd mine && ytferry plugin build && ytferry plugin check")
    author.env |= minio.env
    url = f"s3://{minio.bucket}/plugins/"
    entry = author.run("ytferry", "plugin", "push", "mine/mine.wasm", url, "--endpoint", minio.endpoint).stdout
    convert = ["ytferry", "convert", "mine/sample.yson", "-", "--to", "json", "--transform", entry.decode()]
    domains = [row["domain"] for row in rows(author.run(*convert).stdout)]
    assert domains == ["example.org", "example.com", "example.net", "example.com"]


@pytest.mark.parametrize(("language", "test"), [("rust", "cargo test"), ("python", "true")], ids=["rust", "python"])
def test_a_new_codec_reads_what_it_writes(author, language, test):
    author.run("ytferry", "plugin", "new", "mine", "--kind", "codec", "--lang", language)
    script = f"""cd mine; ({test}; ytferry plugin build; ytferry plugin check) >&2
        ytferry convert sample.yson encoded --to ./mine.wasm --schema schema.yson
        ytferry convert encoded - --from ./mine.wasm --to json --schema schema.yson
    """
    assert rows(bash(author, script)) == rows(bash(author, "ytferry convert mine/sample.yson - --to json"))


def test_python_transforms_take_composites_and_stay_in_the_sandbox(author, east, west, home):
    author.run("ytferry", "plugin", "new", "mine", "--lang", "python")
    with (author.path / "mine/plugin.py").open("a") as source:
        source.write(MORE_TRANSFORMS)
    checked = bash(
        author, "cd mine; ytferry plugin build; ytferry plugin check --name add_domain --options {min_age=18}"
    )
    assert "4 in, 3 out, 0 bad" in checked
    point = {"type_name": "struct", "members": [{"name": axis, "type": "int8"} for axis in "xy"]}
    east.client().create("table", f"{home}/t", attributes={"schema": [{"name": "point", "type_v3": point}]})
    east.client().write_table(f"{home}/t", [{"point": {"x": 2, "y": 0}}])

    def copy(entry, code):
        keys = f"""type=remote_copy; proxy="{west.url}"; cluster_name=east; input_table_paths=["{home}/t"];
            output_table_path="{home}/t"; transforms=[{{plugin="mine/mine.wasm"; {entry}}}]"""
        return author.run(*author.spec(keys), code=code).stderr.decode()

    assert "time limit" in copy('name=wrong; options={does=loop}; limits={time="2s"}', 1)
    assert "no access to files" in copy("name=wrong; options={does=open}", 1)
    assert "`point` is not one (plugin.py, line" in copy("name=wrong", 1)
    assert "unknown option `do`" in copy("name=wrong; options={do=loop}", 2)
    assert not west.client().exists(f"{home}/t")
    assert "looking at {'x': 2, 'y': 0}" in copy("name=axes", 0)
    assert list(west.client().read_table(f"{home}/t")) == [{"axis": "x", "steps": [0, 1]}, {"axis": "y", "steps": []}]
