use super::{ENCRYPTED, SMALL_PARTS, Site, noise};
use crate::remote_copy::awkward_rows;
use crate::support::{Cluster, node, rows};

#[test]
fn a_tree_comes_back_in_either_format_and_a_rerun_moves_nothing() {
    for keys in ["", SMALL_PARTS, "table_format=skiff; range_size=4000; compression_level=-1"] {
        let site = Site::new();
        assert_eq!(site.export(keys).succeeds().report["copied_nodes"], 6);
        site.command("verify spec.yson --rows").succeeds().said("nodes verified: 6");
        let again = site.export(keys).succeeds().report;
        assert_eq!((&again["unchanged_nodes"], &again["bytes"]), (&6.into(), &0.into()));

        let report = site.restore("").succeeds().report;
        assert_eq!((&report["route"], &report["rows"]), (&"relay".into(), &203.into()));
        site.assert_same("//home/a", "//home/b");
        site.command("verify spec.yson --rows").succeeds();
        assert_eq!(site.restore("").succeeds().report["unchanged_nodes"], 6);
        assert_eq!(site.cluster.list("//sys/transactions"), [""; 0]);
    }
}

#[test]
fn an_encrypted_archive_shows_no_content_and_needs_its_password() {
    let site = Site::new();
    site.cluster.remove("//home/a/d");
    site.export(ENCRYPTED).succeeds();
    let shows = |key: &String| String::from_utf8_lossy(&site.s3.get(key)).contains("schema");
    assert_eq!(site.s3.keys("").into_iter().find(shows), None);
    site.restore("").fails(1, "no password was given");
    site.restore(ENCRYPTED).env("YTCLONE_ENCRYPTION_PASSWORD", &"x".repeat(32)).fails(1, "the password is wrong");
    site.export(ENCRYPTED).env("YTCLONE_ENCRYPTION_PASSWORD", &"x".repeat(32)).fails(1, "the password is wrong");
    site.restore(ENCRYPTED).env("YTCLONE_ENCRYPTION_PASSWORD", "short").fails(2, "at least 32 bytes");
    assert!(!site.cluster.exists("//home/b"));
    site.scratch.write("password", format!("\u{feff}{}\r\n", super::PASSWORD));
    site.restore("encryption={password={file=password}}").succeeds();
    site.assert_same("//home/a", "//home/b");
}

#[test]
fn a_directory_is_an_archive_too_and_can_be_moved() {
    let site = Site::new();
    site.export(SMALL_PARTS).arg("--set").arg("output_url=backup").succeeds();
    std::fs::rename(site.scratch.path("backup/home"), site.scratch.path("moved")).unwrap();
    site.restore_from("moved/a", "//home/b", "").succeeds();
    site.assert_same("//home/a", "//home/b");
}

#[test]
fn a_large_part_is_uploaded_in_pieces() {
    let site = Site::new();
    site.cluster.create_file("//home/a/large", &noise(11 << 20));
    site.export("s3={piece_size_mib=5}").succeeds();
    site.restore("").succeeds();
    assert!(site.cluster.read_file("//home/b/large") == noise(11 << 20));
    assert!(site.s3.state().uploads.is_empty());
}

#[test]
fn links_and_any_names_come_back_and_stay_out_of_ytclones_sight() {
    let site = Site::new();
    for name in [r"\@manifest.json", r"a\/b", "..", r"\[x]\*", r"\xff", "я %41"] {
        site.cluster.create_table(&format!("//home/a/odd/{name}/t"), "", &format!("{{name={name:?}}}"));
    }
    site.cluster.link("//home/a/t", "//home/a/inner");
    site.cluster.link("//tmp", "//home/a/outer");
    site.export("").succeeds();
    assert_eq!(site.s3.keys("/@manifest.json").len(), 6 + 3);
    site.restore("").succeeds();
    for name in [r"\@manifest.json", r"a\/b", "..", r"\[x]\*", r"\xff", "я %41"] {
        site.assert_same(&format!("//home/a/odd/{name}"), &format!("//home/b/odd/{name}"));
    }
    let target = |name| site.cluster.get(&format!("//home/b/{name}&/@target_path"));
    assert_eq!((target("inner"), target("outer")), ("//home/b/t".into(), "//tmp".into()));
    assert_eq!(site.restore("").succeeds().report["copied_nodes"], 0);
}

#[test]
fn only_what_changed_is_exported_again() {
    let site = Site::new();
    let copied = |keys| site.export(keys).succeeds().report["copied_nodes"].clone();
    copied("exclude=[\"d/f*\"]");
    assert_eq!(site.s3.keys("/file/"), [""; 0]);
    assert_eq!(copied(""), 1);
    site.cluster.write_table("<append=%true>//home/a/t", &awkward_rows(200..201));
    site.cluster.set("//home/a/d/@note", "2");
    assert_eq!(copied(""), 2);
    assert_eq!(copied("table_format=skiff"), 2);
    assert_eq!(copied("table_format=skiff; compression_level=1"), 6);
    site.restore("").succeeds();
    site.assert_same("//home/a", "//home/b");
}

#[test]
fn a_restore_replaces_only_its_own_untouched_nodes_unless_told_to() {
    let site = Site::new();
    site.cluster.create_table("//home/b/t", "", "{mine=1}");
    site.cluster.create_table("//home/b/extra", "", "{mine=2}");
    site.export("").succeeds();
    site.restore("").fails(1, "//home/b/t was not written by a restore").said("overwrite = %true");
    assert_eq!(site.cluster.read_table("//home/b/t"), rows("{mine=1}"));
    site.assert_same("//home/a/d", "//home/b/d");
    let id = site.cluster.get("//home/b/t/@id");
    site.restore("overwrite=%true").succeeds();
    assert_eq!(site.cluster.get("//home/b/t/@id"), id);

    site.cluster.write_table("//home/a/t", &awkward_rows(5..9));
    site.cluster.write_table("//home/b/d/loose", "{edited=1}");
    site.export("").succeeds();
    site.restore("").fails(1, "//home/b/d/loose has changed since it was restored");
    site.assert_same("//home/a/t", "//home/b/t");
    assert_eq!(site.cluster.read_table("//home/b/extra"), rows("{mine=2}"));
    site.command("verify spec.yson --rows").fails(1, "it differs from //home/b/d/loose");
}

#[test]
fn a_node_that_changed_its_type_is_replaced() {
    let site = Site::new();
    site.export("").succeeds();
    site.restore("").succeeds();
    site.cluster.remove("//home/a/d/file");
    site.cluster.create_table("//home/a/d/file", "", &"{a=1};".repeat(2000));
    site.export(SMALL_PARTS).succeeds();
    site.restore("").succeeds();
    site.assert_same("//home/a", "//home/b");
}

#[test]
fn access_rules_are_saved_and_applied_only_on_request() {
    let site = Site::new();
    site.export("").succeeds();
    site.cluster.set("//home/a/t/@acl", "[{action=allow; subjects=[users]; permissions=[read]}]");
    site.cluster.set("//home/a/t/@inherit_acl", "%false");
    site.cluster.set("//home/a/t/@account", "tmp");
    site.cluster.set("//home/a/t/@owner", "users");
    assert_eq!(site.export("").succeeds().report["bytes"], 0);
    site.restore("").succeeds();
    assert_eq!(site.cluster.get("//home/b/t/@acl"), node("[]"));
    for path in ["//home/b", "//home/c"] {
        site.restore_from("s3://bucket/p/home/a", path, "preserve=[acl; owner; account; medium]").succeeds();
        for name in ["acl", "inherit_acl", "owner", "account", "primary_medium"] {
            assert_eq!(
                site.cluster.get(&format!("{path}/t/@{name}")),
                site.cluster.get(&format!("//home/a/t/@{name}"))
            );
        }
    }
}

#[test]
fn a_dry_run_writes_nothing() {
    let site = Site::new();
    site.export("").arg("--dry-run").succeeds().said("would create s3://bucket/p/home/a/t");
    assert_eq!(site.s3.keys(""), [""; 0]);
    site.export("").succeeds();
    site.restore("").arg("--dry-run").succeeds().said("would create //home/b/t");
    assert!(!site.cluster.exists("//home/b"));
}

#[test]
fn a_proxy_without_zstd_frames_fails_an_export_and_still_takes_a_restore() {
    let site = Site::new();
    let plain =
        Site::on(Cluster::with(ytferry_embedded::Options { refuse_block_codecs: true, ..Default::default() }, None));
    plain.export("").fails(1, "refuses the z-zstd encoding");
    site.export("").succeeds();
    plain.restore("").env("S3_ENDPOINT", &site.s3.url()).succeeds().said("so parts are decompressed");
    plain.assert_same("//home/a", "//home/b");
}

#[test]
fn a_bucket_with_object_lock_gets_the_checksums_that_it_asks_for() {
    let site = Site::new();
    site.cluster.create_file("//home/a/large", &super::noise(6 << 20));
    site.s3.state().has_object_lock = true;
    site.export("s3={piece_size_mib=5}").succeeds();
    site.restore("").succeeds();
    site.assert_same("//home/a", "//home/b");
}
