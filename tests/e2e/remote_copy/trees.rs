use super::{MASK, Pair, awkward_rows};
use crate::support::{node, rows};

const ODD_NAME: &str = "a b\\/\\@\\&\\*\\[\\{\\xff\"я";

fn with_tree() -> Pair {
    let pair = Pair::new();
    let east = &pair.east;
    east.create("map_node", "//home/sub/empty", "note=dir");
    east.create_table(&format!("//home/sub/{ODD_NAME}"), "note=odd", "{email=x}");
    east.create_file("//home/sub/file", b"\xff\0bytes");
    east.create("document", "//home/doc", "value={a=<b=1>[2u]}");
    east.set("//home/number", "5");
    east.link("//home/t", "//home/inside");
    east.link("//tmp/elsewhere", "//home/outside");
    pair
}

#[test]
fn a_directory_is_copied_with_all_kinds_of_nodes() {
    let pair = with_tree();
    pair.west.create_table("//home/copy/extra", "", "{stays=1}");
    assert_eq!(pair.copy("//home", "//home/copy", "").succeeds().report["copied_nodes"], 7);
    let west = &pair.west;
    pair.assert_copied("//home/t", "//home/copy/t");
    pair.assert_copied(&format!("//home/sub/{ODD_NAME}"), &format!("//home/copy/sub/{ODD_NAME}"));
    assert_eq!(west.read_file("//home/copy/sub/file"), b"\xff\0bytes");
    assert_eq!(west.read_table("//home/copy/extra"), rows("{stays=1}"));
    for (path, expected) in [
        ("doc/@value", "{a=<b=1>[2u]}"),
        ("number", "5"),
        ("sub/empty/@note", "dir"),
        ("t/@note", "<a=1>\"\\xff\""),
        ("inside&/@target_path", "\"//home/copy/t\""),
        ("outside&/@target_path", "\"//tmp/elsewhere\""),
    ] {
        assert_eq!(west.get(&format!("//home/copy/{path}")), node(expected), "{path}");
    }
}

#[test]
fn a_rerun_copies_only_what_changed_on_either_side() {
    let pair = with_tree();
    let copied = |keys| pair.copy("//home", "//home/copy", keys).succeeds().report["copied_nodes"].clone();
    assert_eq!([copied(""), copied(""), copied("skip_unchanged=%false")], [7, 0, 7]);
    pair.east.write_table("<append=%true>//home/t", &awkward_rows(200..201));
    pair.east.set("//home/sub/file/@note", "new");
    pair.east.set("//home/doc/a", "3");
    assert_eq!([copied(""), copied("")], [3, 0]);
    pair.west.write_table("//home/copy/t", "");
    assert_eq!(copied(""), 1);
    pair.assert_copied("//home/t", "//home/copy/t");
}

#[test]
fn excluded_nodes_are_left_out_and_counted() {
    let pair = with_tree();
    let report = pair.copy("//home", "//home/copy", "exclude=[\"*side\"; \"//home/sub\"; doc]").succeeds().report;
    assert_eq!(
        (pair.west.list("//home/copy"), &report["counts"]["nodes excluded"]),
        (vec!["number".into(), "t".into()], &4.into())
    );
}

#[test]
fn a_table_that_no_transform_matches_fails_unless_it_is_listed() {
    let pair = with_tree();
    let mask = MASK.replace("plugin=mask;", "plugin=mask; tables=[t];");
    pair.copy("//home", "//home/copy", &mask)
        .fails(1, "no transform's `tables` matches //home/sub/a b")
        .said("1 of 10 nodes failed");
    assert_eq!(pair.west.list("//home/copy/sub"), ["empty", "file"]);
    let masked = pair.west.read_table("//home/copy/t");
    assert_eq!(masked[1].get("email").unwrap().as_str().unwrap().len(), 64);

    let keys = format!("{mask}; copy_unchanged=[\"sub/*\"]");
    assert_eq!(pair.copy("//home", "//home/copy", &keys).succeeds().report["copied_nodes"], 1);
    assert_eq!(
        pair.copy("//home", "//home/copy", &keys).env("MASK_KEY", "another").succeeds().report["copied_nodes"],
        1
    );
    assert_ne!(pair.west.read_table("//home/copy/t"), masked);
}

#[test]
fn a_link_in_the_destination_is_not_written_through() {
    let pair = Pair::new();
    pair.west.create_table("//tmp/precious", "", "{keep=1}");
    pair.west.create("map_node", "//home/copy", "");
    pair.west.link("//tmp/precious", "//home/copy/t");
    pair.copy("//home", "//home/copy", "").fails(1, "is a link, so a table cannot replace it");
    assert_eq!(pair.west.read_table("//tmp/precious"), rows("{keep=1}"));
}

#[test]
fn a_directory_is_not_copied_into_itself() {
    let pair = Pair::new();
    let keys = format!("source_proxy={:?}", pair.west.url().replace("127.0.0.1", "localhost"));
    pair.copy("//home", "//home/copy", &keys).fails(1, "cannot be copied into itself");
}
