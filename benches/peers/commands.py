"""The short commands, with a cold compile cache and a warm one. The baseline is one `yt exists` on the same cluster."""

import shutil
from pathlib import Path

import zstandard

from harness import minio, served_cluster
from side_by_side import Pairs, arguments, measure, scratch

STARTER = Path(__file__).resolve().parents[2] / "host/sandbox/built/starter.wasm.zst"
CSV = "id,email,day\n" + "".join(f"{n},user{n}@example.com,2026-01-0{n % 3 + 1}\n" for n in range(30))
LOAD = 'type=static_load; source={type=files; url="rows.csv"}'
SPLIT = 'transforms=[{plugin=split; options={column=day; period=day}}]; output_directory="//home/days"'
SPECS = {
    "load": f'{LOAD}; output_table_path="//home/t"',
    "split": f"{LOAD}; {SPLIT}",
    "export": 'type=s3_export; input_paths="//home/t"; output_url="s3://bucket/a"',
    "transfer": f'{LOAD}; output_table_path="//home/u"; transfer_type=incremental; transfer_id=t',
}
# Each with words that it must say, or with a file that it must write, in an order in which they all succeed.
COMMANDS = {
    "--help": "Exit codes",
    "init made": "made/1-load.yson",
    "generate made": "made/man",
    "plugin new made": "made/Cargo.toml",
    "plugin list": "regex_replace",
    "plugin check starter.wasm --sample project/sample.yson": "batch",
    "plugin push starter.wasm //home/starter.wasm": "sha256",
    "convert rows.csv - --to json": "user29@example.com",
    "convert rows.csv made --to parquet": "made",
    "run load.yson --dry-run": "//home/t",
    "run load.yson": "30",
    "run split.yson": "30",
    "run transfer.yson": "30",
    "status transfer.yson": "phase",
    "remove-transfer transfer.yson": "",
    "read //home/t --format csv": "user29@example.com",
    "remote-copy --src //home/t --dst //home/copy --cluster self": "30",
    "run export.yson": "30",
    "clone s3://bucket/a/home/t //home/restored": "30",
    "verify export.yson --rows": "verified",
    "archive list s3://bucket/a": "home/t",
    "archive prune s3://bucket/a --keep-runs 1": "",
    "bench rows.csv --format csv": "round trip",
}


def main() -> None:
    parser = arguments(__doc__, megabytes=0)
    parser.set_defaults(runs=1)
    options = parser.parse_args()
    with scratch() as workspace, served_cluster(workspace, "east") as cluster, minio(workspace) as s3:
        directory, client, pairs = workspace.path, cluster.client(), Pairs(workspace, options, [cluster.pid, s3.pid])
        warm, made = workspace.env["YTFERRY_CACHE_DIR"], directory / "made"
        workspace.env |= s3.env | {"YT_PROXY": cluster.url}
        client.set("//sys/clusters/self", {"proxy": cluster.url})
        (directory / "rows.csv").write_text(CSV)
        (directory / "starter.wasm").write_bytes(zstandard.decompress(STARTER.read_bytes()))
        for name, keys in SPECS.items():
            (directory / f"{name}.yson").write_text(f"{{{keys}}}")
        workspace.run("ytferry", "plugin", "new", "project")
        workspace.run("ytferry", "plugin", "list")
        workspace.run("ytferry", "plugin", "check", "starter.wasm", "--sample", "project/sample.yson")
        baseline = measure(workspace, ["yt", "exists", "//home"], None, [])

        for cache, place in [("warm", warm), ("cold", str(directory / "cache"))]:
            for node in client.list("//home"):
                client.remove(f"//home/{node}", recursive=True)
            shutil.rmtree(directory / "minio" / s3.bucket / "a", ignore_errors=True)
            for words, sign in COMMANDS.items():
                workspace.run("rm", "-rf", made, directory / "cache")
                cost = measure(workspace, ["ytferry", *words.split()], {"YTFERRY_CACHE_DIR": place}, pairs.servers)
                said = (directory / "measured.log").read_text()
                if not ((directory / sign).exists() if sign.startswith("made") else sign in said):
                    raise RuntimeError(f"`{words}` gave no {sign!r}:\n{said}")
                pairs.record(f"`{words}`", cache, cost, baseline)
        pairs.print_speedups()


if __name__ == "__main__":
    main()
