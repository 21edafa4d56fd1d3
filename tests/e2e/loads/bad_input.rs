use super::{KEYED, MODES, TABLE, World, numbered_csv};
use crate::support::rows;

#[test]
fn a_key_is_required_and_is_never_a_guessed_float() {
    let world = World::new();
    let load = |csv, keys| world.load_csv("dynamic", csv, keys);
    load("id,v\n1,a\n", "").fails(2, "needs a primary key").said("`key_columns`");
    load("id,v\n1,a\n", "key_columns=[idd]").fails(2, "did you mean `id`?");
    load("id,v\n1,a\n1.23E+15,b\n", "key_columns=[id]").fails(2, "looks like floating point");
    load("id,v\n1,a\n", "key_columns=[id]; ttl=30").fails(2, "with its unit");
    load("id,v\n1,a\n", "key_columns=[id]; hash_columns=[v]").fails(2, "`v` is not in the key");
    assert!(world.cluster.list("//home").is_empty());
}

#[test]
fn a_bad_row_is_named_and_leaves_the_old_table_whole() {
    let world = World::new();
    world.dynamic_table(&format!("schema={KEYED}"), "{id=1;v=old}");
    let late_null = numbered_csv(2000, 2000) + ",late\n";
    for mode in MODES {
        for (csv, message) in [
            ("id,v\n1,a\n,b\n", "row 2: column \"id\": a key cannot be null"),
            ("id,v\n1,a\nx,b\n", "column \"id\""),
            ("id,v\n1,a\n2,b\n3,too long to fit\n", "row 3: column \"v\": the value has 15 bytes"),
            (&late_null, "row 2001: column \"id\""),
        ] {
            let keys = format!("{mode}; cleanup_policy=drop; max_value_size=10; range_size=4000");
            world.load_csv("dynamic", csv, &keys).fails(1, message).said("in.csv");
            assert_eq!(world.served(), rows("{id=1;v=old}"));
        }
    }
}

#[test]
fn bad_rows_follow_on_error_and_only_values_are_stubbed() {
    let world = World::new();
    let long = "x".repeat((16 << 20) + 1);
    let text = format!(
        "{{k=%nan;s=a;v=a}};{{k=1.0;s=a;v={long}}};{{k=2.0;s={};v=a}};{{k=0.0;s=a;v=a}};{{k=-0.0;s=a;v=b}}",
        &long[..20_000]
    );
    world.scratch.write("in.yson", text);
    let source = "source={type=files; url=\"in.yson\"; schema=[{name=k; type=double}; {name=s; type=utf8}; {name=v; type=utf8}]}";
    for mode in MODES {
        let keys =
            "key_columns=[k; s]; cleanup_policy=drop; discard_large_values=%true; on_error={reject_to=\"//home/bad\"}";
        let report =
            world.spec("dynamic", &format!("{source}; output_table_path={TABLE:?}; {mode}; {keys}")).succeeds().report;
        assert_eq!(
            (&report["counts"]["rejected_rows"], &report["counts"]["discarded_large_values"]),
            (&2.into(), &1.into())
        );
        assert_eq!(world.select("v", TABLE), rows("{v=b};{v=BigStringValueStub}"));
        assert_eq!(world.cluster.read_table("//home/bad{row_index}"), rows("{row_index=0u};{row_index=2u}"));
        world.cluster.remove("//home/bad");
    }
}

#[test]
fn an_empty_source_replaces_nothing_unless_it_is_allowed_to() {
    let world = World::new();
    for (kind, way) in
        [("static", "optimize_for=scan"), ("static", "sort_by=[id]"), ("dynamic", MODES[0]), ("dynamic", MODES[1])]
    {
        world.cluster.remove(TABLE);
        let keys = format!("{way}; cleanup_policy=drop{}", if kind == "dynamic" { "; key_columns=[id]" } else { "" });
        world.load_csv(kind, "id,v\n1,a\n", &keys).succeeds();
        world.load(kind, "none/*.csv", &keys).fails(1, "no file matches").said("allow_empty");
        world.load_csv(kind, "id,v\n", &keys).fails(1, "has no rows").said("allow_empty");
        assert_eq!(world.cluster.read_table(TABLE), rows("{id=1;v=a}"));
        world.load(kind, "none/*.csv", &format!("{keys}; allow_empty=%true")).succeeds();
        assert_eq!(world.cluster.read_table(TABLE), []);
    }
}

#[test]
fn a_table_of_another_kind_is_left_alone() {
    let world = World::new();
    world.dynamic_table(&format!("schema={KEYED}"), "{id=1;v=old}");
    world.load_csv("static", "id,v\n1,a\n", "cleanup_policy=drop").fails(1, "is a dynamic table");
    world.cluster.remove(TABLE);
    world.cluster.create_table(TABLE, "", "{id=1}");
    world.load("dynamic", "in.csv", "cleanup_policy=disabled; key_columns=[id]").fails(1, "not a sorted dynamic table");
    world.cluster.remove(TABLE);
    world.cluster.create("map_node", "//home/t/inner", "");
    world.load("dynamic", "in.csv", "cleanup_policy=drop; key_columns=[id]").fails(1, "it is a directory");
}

#[test]
fn a_code_never_becomes_the_number_that_the_table_suggests() {
    let world = World::new();
    world.load_csv("static", "id\n1\n", "").succeeds();
    world.load_csv("static", "id\n007\n", "cleanup_policy=drop").fails(1, "leading_zeros");
    assert_eq!(world.cluster.read_table(super::TABLE), crate::support::rows("{id=1}"));
}

#[test]
fn one_empty_glob_among_several_replaces_nothing() {
    let world = World::new();
    world.load_csv("static", "id\n1\n", "").succeeds();
    world.scratch.write("b/notes.txt", "");
    let source = "source={type=files; url=[\"*.csv\"; \"b/*.csv\"]}";
    let keys = format!("{source}; output_table_path={:?}; cleanup_policy=drop", super::TABLE);
    world.spec("static", &keys).fails(1, "no file matches b/*.csv");
}

#[test]
fn a_second_header_row_is_refused_even_where_the_table_could_hold_it() {
    let world = World::new();
    world.load_csv("static", "item,price\ntea,cheap\n", "").succeeds();
    let with_units = "item,price\n,EUR\ntea,3\nmilk,2\n";
    world.load_csv("static", with_units, "cleanup_policy=drop").fails(2, "skip_after_header");
}
