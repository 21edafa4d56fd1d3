use super::{SMALL_PARTS, Site, stdout};
use crate::remote_copy::awkward_rows;
use crate::support::rows;

const MASK: &str = "transforms=[{plugin=mask; tables=[t]; options={columns=[email]}; secrets={key={env=MASK_KEY}}}]";

#[test]
fn a_mask_gives_the_same_rows_on_the_way_out_and_in() {
    let (site, masked) = (Site::new(), format!("{MASK}; copy_unchanged=[\"d/*\"]"));
    site.export(&format!("{masked}; table_format=skiff; {SMALL_PARTS}")).succeeds();
    site.command("verify spec.yson --rows").succeeds();
    assert!(stdout(site.command("archive list s3://bucket/p")).contains("home/a/t  (transformed)"));
    site.restore("").succeeds().said("it is not a plain copy of its source");
    let out = site.cluster.read_table("//home/b/t");
    assert!(out.len() == 200 && !format!("{out:?}").contains("example.com"));

    site.export("").arg("--set").arg("output_url=plain").succeeds();
    site.restore_from("plain/home/a", "//home/c", &masked).succeeds();
    assert_eq!(site.cluster.read_table("//home/c/t"), out);
    assert_eq!(site.restore_from("plain/home/a", "//home/c", "").succeeds().report["copied_nodes"], 1);
    site.assert_same("//home/a", "//home/c");
}

#[test]
fn a_transformed_copy_shares_no_prefix_with_a_plain_one_and_follows_its_secret() {
    let (site, masked) = (Site::new(), format!("{MASK}; copy_unchanged=[\"d/*\"]"));
    site.export(MASK).fails(1, "no transform's `tables` matches //home/a/d/loose");
    assert_eq!(site.export(&masked).succeeds().report["copied_nodes"], 1);
    assert_eq!(site.export(&masked).env("MASK_KEY", "another").succeeds().report["copied_nodes"], 1);
    site.export("").fails(1, "holds a transformed copy");
    site.cluster.create_table("//home/other", "", "{a=1}");
    site.command("clone //home/other s3://bucket/p").fails(1, "holds a transformed copy");
    site.command("clone //home/other s3://bucket/q").succeeds();
    site.export(&masked).arg("--set").arg("output_url=\"s3://bucket/q\"").fails(1, "holds a plain copy");
}

#[test]
fn parts_that_a_filter_empties_leave_no_gaps() {
    let site = Site::new();
    site.export(&format!(
        "transforms=[{{plugin=filter; options={{expression=\"id >= 150\"}}}}]; exclude=[d]; {SMALL_PARTS}"
    ))
    .succeeds();
    site.restore("").succeeds();
    assert_eq!(site.cluster.read_table("//home/b/t"), rows(&awkward_rows(150..200)));
    assert!(stdout(site.command("archive list s3://bucket/p")).contains(" 0 B of unfinished exports"));
}
