use super::{ENCRYPTED, SMALL_PARTS, Site, noise};
use crate::remote_copy::awkward_rows;
use crate::support::{Gate, Invocation, rows};

const ONE_AT_A_TIME: &str = "max_streams=1; transaction_timeout=\"3s\"; proxy_discovery=%false";

impl Site {
    fn export_table(&self, gate: &Gate, keys: &str) -> Invocation {
        self.export(&format!("{ONE_AT_A_TIME}; {SMALL_PARTS}; exclude=[d]; {keys}")).env("YT_PROXY", &gate.url)
    }
}

#[test]
fn a_killed_export_is_resumed_inside_its_table() {
    for keys in ["", ENCRYPTED] {
        let site = Site::new();
        let gate = Gate::new(&site.cluster.url(), "/read_table", 2);
        assert_eq!(gate.stop(site.export_table(&gate, keys), "KILL"), None);
        site.restore(keys).fails(1, "its first export never finished");
        assert_eq!(site.export_table(&gate, keys).succeeds().report["resumed_ranges"], 2);
        assert_eq!((site.s3.keys("receipt"), site.s3.keys("writer")), (vec![], vec![]));
        site.restore(keys).succeeds();
        site.assert_same("//home/a/t", "//home/b/t");
    }
}

#[test]
fn parts_of_other_content_are_collected_and_a_strangers_are_not() {
    let site = Site::new();
    let gate = Gate::new(&site.cluster.url(), "/read_table", 2);
    assert_eq!(gate.stop(site.export_table(&gate, ""), "INT"), Some(130));
    let (abandoned, foreign) =
        (site.first_part("t"), format!("p/home/a/t/@generations/{:032}/@data/part-000000.yson.zst", 7));
    site.s3.put(&foreign, "ytclone is at work");
    site.cluster.write_table("//home/a/t", &awkward_rows(300..500));
    assert_eq!(site.export_table(&gate, "").succeeds().report["resumed_ranges"], 0);
    assert_eq!((site.s3.keys(&abandoned).len(), site.s3.keys(&foreign).len()), (0, 1));
    site.restore("").succeeds();
    site.assert_same("//home/a/t", "//home/b/t");
}

#[test]
fn a_killed_restore_is_resumed_inside_its_table() {
    let site = Site::new();
    site.export(SMALL_PARTS).succeeds();
    let gate = Gate::new(&site.cluster.url(), "/write_table", 2);
    let restore = || site.restore_from("s3://bucket/p/home/a/t", "//home/t", ONE_AT_A_TIME).env("YT_PROXY", &gate.url);
    gate.stop(restore(), "KILL");
    assert!(!site.cluster.exists("//home/t"));
    assert_eq!(restore().succeeds().report["resumed_ranges"], 2);
    site.assert_same("//home/a/t", "//home/t");
}

#[test]
fn no_multipart_upload_outlives_an_interrupt_or_the_rerun_after_a_kill() {
    let site = Site::new();
    site.cluster.create_file("//home/a/large", &noise(6 << 20));
    let export = || site.export("s3={piece_size_mib=5}; transaction_timeout=\"3s\"");
    for (signal, left) in [("INT", 0), ("KILL", 1)] {
        let gate = Gate::new(&site.s3.url(), "partNumber=2", 0);
        gate.stop(export().env("S3_ENDPOINT", &gate.url), signal);
        assert_eq!(site.s3.state().uploads.len(), left);
    }
    export().succeeds();
    assert!(site.s3.state().uploads.is_empty());
}

#[test]
fn a_silent_store_is_asked_again_after_the_idle_timeout() {
    let site = Site::new();
    site.cluster.create_file("//home/a/large", &noise(1 << 20));
    for marker in ["list-type", "part-000000.bin"] {
        let gate = Gate::new(&site.s3.url(), marker, 0);
        let export = site.export("idle_timeout=\"1s\"; exclude=[d]").env("S3_ENDPOINT", &gate.url);
        let running = export.arg("--set").arg(&format!("output_url=\"s3://bucket/{}\"", marker.len())).start();
        gate.wait_until_holding();
        gate.open();
        assert_ne!(running.wait().exited(0).report["retries"], 0);
    }
}

#[test]
fn a_second_export_is_refused_while_the_first_is_writing() {
    let site = Site::new();
    let gate = Gate::new(&site.cluster.url(), "/read_table", 2);
    let first = site.export_table(&gate, "").start();
    gate.wait_until_holding();
    gate.open();
    site.export_table(&gate, "").fails(1, "s3://bucket/p/home/a: another export is writing here");
    gate.cut_held();
    first.wait().exited(0);
}

#[test]
fn a_manifest_that_another_tool_published_meanwhile_stays() {
    let site = Site::new();
    let gate = Gate::new(&site.cluster.url(), "/read_table", 2);
    let running = site.export_table(&gate, "").start();
    gate.wait_until_holding();
    site.s3.put("p/home/a/t/@manifest.json", "theirs");
    gate.open();
    gate.cut_held();
    running.wait().exited(1).said("//home/a/t: another export published this node in the meantime");
    assert_eq!(site.s3.get("p/home/a/t/@manifest.json"), b"theirs");
}

#[test]
fn a_tree_is_exported_as_it_was_at_one_moment() {
    let site = Site::new();
    let gate = Gate::new(&site.cluster.url(), "/read_table", 0);
    let running = site.export(ONE_AT_A_TIME).env("YT_PROXY", &gate.url).start();
    gate.wait_until_holding();
    site.cluster.remove("//home/a/t");
    site.cluster.write_table("//home/a/d/loose", "{later=1}");
    gate.open();
    gate.cut_held();
    running.wait().exited(0);
    site.command("verify spec.yson --rows").fails(1, "which has been written since the export");
    site.restore("").succeeds();
    assert_eq!(site.cluster.read_table("//home/b/t"), rows(&awkward_rows(0..200)));
    assert_eq!(site.cluster.read_table("//home/b/d/loose"), rows("{a=1};{};{a=#;b=[x]}"));
}

#[test]
fn a_tree_that_moves_before_it_is_locked_is_listed_again() {
    let site = Site::new();
    let gate = Gate::new(&site.s3.url(), "writer.json", 0);
    let running = site.export("").env("S3_ENDPOINT", &gate.url).start();
    gate.wait_until_holding();
    site.cluster.remove("//home/a/t");
    site.cluster.create_table("//home/a/d/t", "", "{moved=1}");
    gate.open();
    gate.cut_held();
    running.wait().exited(0).said("changed while the tree was being locked");
    site.restore("").succeeds();
    site.assert_same("//home/a", "//home/b");
}

#[test]
fn a_document_whose_restore_was_killed_before_its_final_note_is_still_known() {
    let site = Site::new();
    let restore = || site.restore_from("s3://bucket/p/home/a/d/document", "//home/b", "");
    site.export("").succeeds();
    // This key of the final note, in binary YSON.
    let gate = Gate::new(&site.cluster.url(), "\x01\x1eattributes_hash", 0);
    gate.stop(restore().env("YT_PROXY", &gate.url), "KILL");
    site.cluster.set("//home/a/d/document/@value", "newer");
    site.export("").succeeds();
    restore().succeeds();
    site.assert_same("//home/a/d/document", "//home/b");
}
