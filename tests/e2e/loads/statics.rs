use super::{TABLE, World, last_of_each, numbered_csv};
use crate::support::{node, rows};

#[test]
fn rows_in_the_table_need_a_policy_and_each_policy_does_its_part() {
    let world = World::new();
    world.load_csv("static", "id,v\n1,a\n", "attributes={note={x=[1;2u]}}").succeeds();
    let id = world.cluster.get("//home/t/@id");
    assert_eq!(world.cluster.get("//home/t/@user_attribute_keys"), node("[note]"));
    assert_eq!(world.cluster.get("//home/t/@optimize_for"), node("scan"));

    world.load_csv("static", "id,v\n2,b\n", "").fails(2, "`cleanup_policy = drop`").said("`cleanup_policy = disabled`");
    world.load_csv("static", "ID , v,extra\n2,b,x\n", "cleanup_policy=disabled").succeeds();
    world.load("static", "in.csv", "cleanup_policy=disabled").succeeds().said("already holds these rows");
    assert_eq!(world.cluster.read_table(TABLE), rows("{id=1;v=a};{id=2;v=b;extra=x}"));

    world.load_csv("static", "id,v\n3,c\n", "cleanup_policy=drop").succeeds();
    assert_eq!((world.cluster.read_table(TABLE), world.cluster.get("//home/t/@id")), (rows("{id=3;v=c}"), id));
}

#[test]
fn sort_by_keeps_every_row_and_merges_with_the_old_ones_once() {
    let world = World::new();
    world.load_csv("static", "id,v\n3,a\n1,b\n3,c\n", "sort_by=[id; v]").succeeds();
    world.load_csv("static", "id,v\n3,b\n", "cleanup_policy=disabled").succeeds();
    world.load("static", "in.csv", "cleanup_policy=disabled").succeeds();
    assert_eq!(world.cluster.read_table(TABLE), rows("{id=1;v=b};{id=3;v=a};{id=3;v=b};{id=3;v=c}"));
    assert_eq!(
        (world.cluster.get("//home/t/@sorted_by"), world.cluster.list("//home")),
        (node("[id;v]"), vec!["t".into()])
    );
    world.load("static", "in.csv", "cleanup_policy=disabled; key_columns=[id]").fails(1, "has no primary key");
}

#[test]
fn with_a_key_the_last_row_wins_and_new_rows_beat_old_ones() {
    let world = World::new();
    let loaded = world.load_csv("static", &numbered_csv(3000, 70), "key_columns=[id]; range_size=4000").succeeds();
    assert_eq!((&loaded.report["rows"], &loaded.report["counts"]["superseded_rows"]), (&3000.into(), &2930.into()));
    assert_eq!(world.cluster.read_table(TABLE), last_of_each(3000, 70));

    world.load_csv("static", "id,v\n0,a\n70,b\n", "cleanup_policy=disabled").succeeds();
    let expected = [rows("{id=0;v=a}"), last_of_each(3000, 70)[1..].to_vec(), rows("{id=70;v=b}")].concat();
    assert_eq!(world.cluster.read_table(TABLE), expected);
}

#[test]
fn rows_are_split_into_tables_whose_names_stay_text() {
    let world = World::new();
    world.scratch.write("in.csv", "id,kind\n1,a/b\n2,@c\n3,a/b\n");
    let split = "source={type=files; url=\"in.csv\"}; transforms=[{plugin=split; options={column=kind}}]";
    let load = |keys| world.spec("static", &format!("{split}; {keys}"));
    load("output_table_path=\"//home/t\"").fails(2, "`output_directory`");
    assert_eq!(load("output_directory=\"//home\"").succeeds().report["rows"], 3);
    assert_eq!(
        (world.cluster.list("//home"), world.cluster.list("//home/in")),
        (vec!["in".into()], vec!["@c".into(), "a/b".into()])
    );
    assert_eq!(world.cluster.read_table("//home/in/a\\/b{id}"), rows("{id=1};{id=3}"));

    world.scratch.write("in.csv", "id,kind\n4,0new\n5,a/b\n");
    load("output_directory=\"//home\"").fails(2, "already holds rows");
    assert_eq!(world.cluster.list("//home/in").len(), 2);
}
