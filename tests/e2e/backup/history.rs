use super::{Site, stdout};
use crate::remote_copy::awkward_rows;
use crate::support::rows;

impl Site {
    /// Gives `t` these many rows, exports, and gives the `as_of` key of that run.
    fn export_version(&self, count: u64, keys: &str) -> String {
        self.cluster.write_table("//home/a/t", &awkward_rows(0..count));
        let stderr = self.export(keys).succeeds().stderr;
        stderr.lines().find_map(|line| line.strip_prefix("this run can be restored with ")).unwrap().to_owned()
    }

    fn generations(&self) -> usize {
        self.s3.keys("/a/t/@generations/").iter().filter(|key| key.ends_with("@attributes.yson")).count()
    }

    #[track_caller]
    fn assert_restores(&self, as_of: &str, count: u64) {
        self.restore(as_of).succeeds();
        assert_eq!(self.cluster.read_table("//home/b/t"), rows(&awkward_rows(0..count)));
    }
}

#[test]
fn a_truncated_table_does_not_overwrite_its_backup() {
    let site = Site::new();
    let full = site.export_version(200, "");
    site.export_version(0, "");
    assert!(site.export("").succeeds().report["counts"]["bytes of history"].as_u64().unwrap() > 500);
    site.assert_restores("", 0);
    site.assert_restores(&full, 200);
    site.restore("as_of=\"2001-01-01T00:00:00Z\"").fails(1, "held no node as of");
}

#[test]
fn as_of_leaves_out_nodes_that_were_deleted_or_not_yet_made() {
    let site = Site::new();
    let first = site.export_version(1, "");
    site.cluster.remove("//home/a/d");
    site.cluster.create_table("//home/a/new", "", "{a=1}");
    let second = site.export_version(2, "");
    assert!(stdout(site.command("archive list s3://bucket/p")).contains("home/a/d/file  (deleted from the source)"));
    site.cluster.create_table("//home/a/d/loose", "", "{back=1}");
    site.export_version(3, "");

    let restored = |name: &str, keys: &str, directory: &str| {
        site.restore_from("s3://bucket/p/home/a", &format!("//home/{name}"), keys).succeeds();
        site.cluster.list(&format!("//home/{name}{directory}"))
    };
    assert_eq!(restored("first", &first, ""), ["d", "t"]);
    assert_eq!(restored("second", &second, ""), ["new", "t"]);
    assert_eq!(restored("now", "as_of=now", "/d"), ["loose"]);
    assert_eq!(restored("all", "", "/d"), ["document", "file", "loose"]);
}

#[test]
fn retention_prunes_only_after_a_complete_run() {
    let (site, retention) = (Site::new(), "retention={keep_runs=2}");
    let runs: Vec<_> = (1..=3).map(|count| site.export_version(count, retention)).collect();
    assert_eq!(site.generations(), 2);
    site.restore(&runs[0]).fails(1, "has been pruned");

    site.cluster.create("int64_node", "//home/a/scalar", "");
    site.cluster.write_table("//home/a/t", "");
    site.export("retention={keep_runs=1}").fails(1, "//home/a/scalar");
    assert_eq!(site.generations(), 3);
    site.assert_restores(&runs[1], 2);
    site.command("archive prune s3://bucket/p --keep-runs 1").succeeds();
    site.assert_restores(&runs[2], 3);
}

#[test]
fn list_shows_the_history_and_prune_removes_what_it_announces() {
    let site = Site::new();
    let runs: Vec<_> = (1..=3).map(|count| site.export_version(count, "")).collect();
    let listing = stdout(site.command("archive list s3://bucket/p"));
    assert_eq!((listing.matches(" earlier ").count(), listing.matches(" run ").count()), (2, 3), "{listing}");

    site.command("archive prune s3://bucket/p").fails(2, "--keep-runs");
    site.command("archive prune s3://bucket/p --keep-runs 1 --keep-for 1h").succeeds().said("deleted 0 versions");
    let announced = stdout(site.command("archive prune s3://bucket/p --keep-runs 2 --dry-run"));
    assert_eq!((announced.lines().count(), site.generations()), (1, 3));
    assert_eq!(stdout(site.command("archive prune s3://bucket/p --keep-runs 2")), announced);
    assert_eq!(site.generations(), 2);
    site.assert_restores(&runs[1], 2);

    site.s3.keys("/a/t/@generations/").iter().filter(|key| key.contains("part-")).for_each(|key| site.s3.delete(key));
    site.command("archive prune s3://bucket/p --keep-runs 1").succeeds().said("deleted 0 versions");
}
