use super::{Site, stdout};
use crate::remote_copy::awkward_rows;

#[test]
fn it_keeps_no_history_and_replaces_nodes() {
    let site = Site::new();
    site.command("clone //home/a s3://bucket/p").succeeds().said("copy_finished completed=6 skipped=0 failed=0");
    let keys = site.s3.keys("").len();
    site.cluster.write_table("//home/a/t", &awkward_rows(0..3));
    site.command("clone //home/a s3://bucket/p").succeeds().said("copy_finished completed=1 skipped=5 failed=0");
    assert_eq!((site.s3.keys("").len(), site.s3.keys("@ytferry")), (keys, vec![]));
    site.cluster.create_table("//home/b/t", "", "{mine=1}");
    site.command("clone s3://bucket/p/home/a //home/b").succeeds();
    site.assert_same("//home/a", "//home/b");
}

#[test]
fn it_takes_the_flags_of_ytclone_parallel() {
    let site = Site::new();
    let flags = "--no-proxy-discovery --region=eu-west-1 --concur 2 --queue-size 4 --max-streams 3 --part-size-mib 1 \
        --buffer-size-mib 5 --compression zstd --compression-level -1 --table-format skiff --yt-zstd-passthrough \
        --processes 2 --discovery-concurrency 1 --small-table-mib 0 --worker-restarts 0 --yt-read-timeout 60.5 \
        --yt-read-attempts 2 --exclude d/file --exclude //home/a/d/loose --log-file log --log-format json";
    let progress = stdout(site.command(&format!("clone //home/a s3://bucket/p {flags}")));
    assert!(
        progress.contains(" finished ") && progress.contains("copied=4 unchanged=0 skipped=0 errors=0"),
        "{progress}"
    );
    let log = std::fs::read_to_string(site.scratch.path("log")).unwrap();
    let last: serde_json::Value = serde_json::from_str(log.lines().last().unwrap()).unwrap();
    assert!(last["message"].as_str().unwrap().starts_with("copy_finished completed=4"));
    assert!(site.first_part("t").ends_with(".skiff.zst"));
}

#[test]
fn bad_arguments_exit_with_2_and_failures_with_1() {
    let site = Site::new();
    for (arguments, message) in [
        ("//home/a //home/b", "name one"),
        ("s3://bucket/p //home/b --table-format skiff", "applies to an export only"),
        ("//home/a s3://bucket/p --buffer-size-mib 4", "5..=512"),
        ("//home/a s3://bucket/p --progress-interval 0", "positive"),
        ("//home/a s3://bucket/p --encryption-password-file x", "--encrypt"),
        ("//home/a s3://bucket/p --exclude //home/other", "must name one node below"),
    ] {
        site.command(&format!("clone {arguments}")).fails(2, message);
    }
    site.command("clone //home/missing s3://bucket/p").fails(1, "//home/missing does not exist").said("failed=1");
}
