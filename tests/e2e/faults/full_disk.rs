//! This machine's own disk fills up. A limit on the size of files stands in for that.

use std::process::{Command, Stdio};

use crate::support::{Cluster, Invocation, Scratch};

fn on_a_full_disk(mut run: Invocation) -> Invocation {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", "trap '' XFSZ; ulimit -f 4096; exec \"$@\"", "sh"]).arg(run.command.get_program());
    shell.args(run.command.get_args()).current_dir(run.command.get_current_dir().unwrap()).env_clear();
    shell.envs(run.command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    shell.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    run.command = shell;
    run
}

fn noise(length: usize) -> Vec<u8> {
    std::iter::repeat_with(|| fastrand::alphanumeric() as u8).take(length).collect()
}

#[test]
fn an_export_keeps_the_old_copy_and_a_rerun_finishes() {
    let (cluster, scratch, large) = (Cluster::new(), Scratch::new(), noise(8 << 20));
    let run = |keys: &str| scratch.spec(keys).env("YT_PROXY", &cluster.url());
    let export = || run("type=s3_export; input_paths=[\"//home/f\"]; output_url=backup");
    let restored = || {
        run("type=s3_restore; input_url=\"backup/home/f\"; output_path=\"//home/back\"").succeeds();
        cluster.read_file("//home/back")
    };
    cluster.create_file("//home/f", b"old");
    export().succeeds();
    cluster.remove("//home/f");
    cluster.create_file("//home/f", &large);

    on_a_full_disk(export()).fails(1, "File too large");
    assert_eq!(restored(), b"old");
    export().succeeds();
    assert!(restored() == large);
}

#[test]
fn a_load_into_an_embedded_cluster_keeps_the_old_table() {
    let scratch = Scratch::new();
    let load = || {
        let source = "source={type=files; url=\"rows.csv\"}; cleanup_policy=drop";
        scratch.spec(&format!("type=static_load; proxy=\"local://c\"; {source}; output_table_path=\"//home/t\""))
    };
    let stored = || scratch.ytferry(&["read", "//home/t", "--proxy", "local://c", "--format", "csv"]).succeeds().stdout;
    scratch.write("rows.csv", "text\nold\n");
    load().succeeds();
    let old = stored();
    scratch.write(
        "rows.csv",
        [b"text\n".to_vec(), (0..8000).flat_map(|_| [noise(1000), vec![b'\n']]).flatten().collect()].concat(),
    );

    on_a_full_disk(load()).fails(1, "File too large");
    assert_eq!(stored(), old);
    assert_eq!(load().succeeds().report["rows"], 8000);
}

#[test]
fn a_conversion_keeps_the_old_file() {
    let scratch = Scratch::new();
    scratch.write("rows.csv", [b"text\n".to_vec(), noise(8 << 20), vec![b'\n']].concat());
    let output = scratch.write("rows.jsonl", "old");
    on_a_full_disk(scratch.ytferry(&["convert", "rows.csv", "rows.jsonl"])).fails(1, "rows.jsonl");
    assert_eq!(std::fs::read(output).unwrap(), b"old");
}
