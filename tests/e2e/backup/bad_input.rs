use super::{ENCRYPTED, SMALL_PARTS, Site};
use crate::remote_copy::awkward_rows;
use crate::support::{Cluster, rows};

#[test]
fn a_bad_part_fails_its_node_alone_and_an_export_repairs_a_missing_one() {
    for keys in ["", SMALL_PARTS] {
        let site = Site::new();
        site.export(keys).succeeds();
        site.cluster.create_table("//home/b/t", "", "{old=1}");
        let key = site.first_part("t");
        let mut flipped = site.s3.get(&key);
        let cut = flipped[..flipped.len() - 1].to_vec();
        *flipped.last_mut().unwrap() ^= 1;
        for content in [Some(flipped), Some(cut), None] {
            content.map_or_else(|| site.s3.delete(&key), |content| site.s3.put(&key, content));
            let outcome = site.restore("overwrite=%true").fails(1, "1 of 6 nodes failed").said("/home/a/t");
            assert_eq!(outcome.report["failed_nodes"], 1);
            site.command("verify spec.yson").fails(1, "s3://bucket/p/home/a/t");
            assert_eq!(site.cluster.read_table("//home/b/t"), rows("{old=1}"));
            site.assert_same("//home/a/d", "//home/b/d");
        }
        assert_eq!(site.export(keys).succeeds().report["copied_nodes"], 1);
        site.restore("overwrite=%true").succeeds();
        site.assert_same("//home/a", "//home/b");
    }
}

#[test]
fn an_edited_manifest_of_ours_fails_both_ways_and_stays() {
    let site = Site::new();
    site.export("").succeeds();
    let key = "p/home/a/d/@manifest.json";
    let edited = String::from_utf8(site.s3.get(key)).unwrap().replace("//home/a/d", "//home/a/e");
    site.s3.put(key, edited.clone());
    site.restore("").fails(1, "its checksum does not match").said(key);
    site.assert_same("//home/a/d/loose", "//home/b/d/loose");
    site.export("").fails(1, "its checksum does not match");
    assert_eq!(site.s3.get(key), edited.as_bytes());
}

#[test]
fn no_key_leads_outside_the_destination() {
    let site = Site::new();
    site.export("").succeeds();
    for name in ["..%2Fescaped", "%2e%2e"] {
        for key in site.s3.keys("/loose/") {
            site.s3.put(&key.replace("d/loose", name), site.s3.get(&key));
        }
    }
    site.cluster.create("map_node", "//home/elsewhere", "");
    site.cluster.create("map_node", "//home/b", "");
    site.cluster.link("//home/elsewhere", "//home/b/d");
    site.restore("overwrite=%true").fails(1, "no export spells a name as `%2e%2e`").said("//home/b/d on");
    assert_eq!(site.cluster.list("//home/b"), ["../escaped", "d", "t"]);
    assert_eq!(site.cluster.list("//home"), ["a", "b", "elsewhere"]);
    assert_eq!(site.cluster.list("//home/elsewhere"), [""; 0]);
}

#[test]
fn a_store_that_cannot_be_used_is_named_with_the_cause() {
    let site = Site::new();
    site.restore("").fails(1, "there is no archived node at or below s3://bucket/p/home/a");
    site.restore_from("s3://other/p", "//home/b", "").fails(1, "NoSuchBucket");
    site.export("").env("AWS_SECRET_ACCESS_KEY", "wrong").fails(1, "AWS_SECRET_ACCESS_KEY");
    site.export("").env("S3_ENDPOINT", "http://127.0.0.1:1").fails(1, "cannot reach the store");
    site.s3.state().ignores_conditions = true;
    site.export("").fails(1, "the store ignores conditional writes");
    assert_eq!(site.s3.keys(""), [""; 0]);
    site.s3.state().denies_listing = true;
    site.export("").fails(1, "cannot list");
    site.restore("").fails(1, "s3:ListBucket");
    assert!(!site.cluster.exists("//home/b"));
}

#[test]
fn another_clusters_archive_is_not_exported_over() {
    let (site, other) = (Site::new(), Cluster::new());
    other.create_table("//home/a/t", "", &awkward_rows(0..1));
    site.export("").succeeds();
    let before = site.s3.keys("");
    site.export("").env("YT_PROXY", &other.url()).fails(1, "holds an archive of another cluster");
    assert_eq!(site.s3.keys(""), before);
    site.export("").env("YT_PROXY", site.cluster.url().trim_start_matches("http://")).succeeds();
    site.export(&format!("former_proxies=[{:?}]", site.cluster.url())).env("YT_PROXY", &other.url()).succeeds();
}

#[test]
fn a_plain_node_does_not_pass_in_an_encrypted_restore() {
    let site = Site::new();
    site.export("").succeeds();
    site.restore(ENCRYPTED).fails(1, "this node is not encrypted");
    assert!(!site.cluster.exists("//home/b"));
}

#[test]
fn a_wrong_spec_is_refused_before_any_request() {
    let site = Site::new();
    for (change, message) in [
        ("output_url=\"https://host/bucket\"", "is not a kind of store"),
        ("output_url=\"s3://bucket/a//b\"", "has an empty"),
        ("input_paths=[\"//home/a\"; \"//home/a/t\"]", "lies within another"),
        ("input_paths=[\"//home/a/t[#1]\"]", "cannot select rows"),
        ("compression_level=23", "from -7 to 22"),
        ("retention={}", "needs `keep_runs`"),
        ("encryption={password=sesame}", "never in the spec"),
    ] {
        site.export("").arg("--set").arg(change).fails(2, message);
    }
    site.restore("as_of=yesterday").fails(2, "a date with a time and a zone");
    assert_eq!(site.s3.keys(""), [""; 0]);
}
