use super::{KEYED, MODES, TABLE, World, last_of_each};
use crate::support::{Cluster, S3, node, rows};

#[test]
fn compressed_objects_are_loaded_in_the_order_of_their_names() {
    let (world, s3) = (World::new(), S3::new());
    s3.put("in/2.jsonl.zst", zstd::encode_all(&b"{\"id\":1,\"v\":\"new\"}\n"[..], 1).unwrap());
    s3.put("in/1.jsonl", b"{\"id\":1,\"v\":\"old\"}\n{\"id\":2,\"v\":\"b\"}\n".to_vec());
    let source = format!("source={{type=files; url=\"s3://bucket/in/*\"; s3={{endpoint={:?}}}}}", s3.url());
    world.spec("dynamic", &format!("{source}; output_table_path={TABLE:?}; key_columns=[id]")).succeeds();
    assert_eq!(world.served(), rows("{id=1;v=new};{id=2;v=b}"));
}

#[test]
fn the_table_lends_its_types_and_for_a_file_without_a_header_its_names() {
    let world = World::new();
    world.dynamic_table(&format!("schema={KEYED}"), "");
    world.load_csv("dynamic", "V,Id\n007,1\n", "").succeeds();
    world
        .load_csv("dynamic", "2,8\n", "cleanup_policy=disabled")
        .arg("--set=source/format=<header=%false>csv")
        .succeeds();
    assert_eq!(world.served(), rows("{id=1;v=\"007\"};{id=2;v=\"8\"}"));
    world.load_csv("dynamic", "a,b\n1,y\n", "cleanup_policy=drop; key_columns=[a]").succeeds();
    assert_eq!(world.served(), rows("{a=1;b=y}"));
}

#[test]
fn standard_input_is_a_source() {
    let world = World::new();
    let mut load = world.spec("static", &format!("source={{type=stdin; format=csv}}; output_table_path={TABLE:?}"));
    load.command.stdin(std::fs::File::open(world.scratch.write("piped", "id\n1\n")).unwrap());
    load.succeeds();
    assert_eq!(world.cluster.read_table(TABLE), rows("{id=1}"));
}

#[test]
fn a_directory_of_another_cluster_keeps_its_keys_and_nothing_slips_past_a_mask() {
    let (world, east) = (World::new(), Cluster::new());
    east.create_table("//home/db/a", &format!("schema=<unique_keys=%true>{KEYED}"), "{id=1;v=a}");
    east.create_table("//home/db/in/b", &format!("schema=<unique_keys=%true>{KEYED}"), "{id=2;v=b}");
    let source = format!("source={{type=yt; proxy={:?}; paths=[\"//home/db\"]}}", east.url());
    let load = |kind, keys| world.spec(kind, &format!("{source}; {keys}"));
    let rename = "transforms=[{plugin=rename; options={columns={id=key}}; tables=[a]}]; output_directory=\"//home/d\"; load_mode=via_static";
    load("dynamic", rename.to_owned()).fails(1, "no transform's `tables` matches //home/db/in/b");
    assert!(!world.cluster.exists("//home/d"));
    load("dynamic", format!("{rename}; copy_unchanged=[\"in/*\"]")).succeeds();
    assert_eq!(world.cluster.get("//home/d/a/@key_columns"), node("[key]"));
    assert_eq!(world.select("*", "//home/d/in/b"), rows("{id=2;v=b}"));

    load("static", format!("output_table_path={TABLE:?}")).succeeds().said("route relay");
    assert_eq!(world.cluster.read_table(TABLE), rows("{id=1;v=a};{id=2;v=b}"));
}

#[test]
fn a_dynamic_source_gives_its_unflushed_rows() {
    let world = World::new();
    world.dynamic_table(&format!("schema={KEYED}; enable_dynamic_store_read=%true"), "{id=1;v=a}");
    world.spec("dynamic", "source={type=yt; paths=[\"//home/t\"]}; output_table_path=\"//home/u\"").succeeds();
    assert_eq!(world.select("*", "//home/u"), rows("{id=1;v=a}"));
}

#[test]
fn the_rows_of_small_and_large_files_keep_their_order_nulls_and_undeclared_columns() {
    let (world, mut expected) = (World::new(), String::new());
    for n in 0..300 {
        let text = if n % 3 == 0 { "#".to_owned() } else { "x".repeat(if n % 7 == 0 { 20_000 } else { 3 }) };
        let file = format!("{{id={n}; text={text}; extra_{}=[{n}]}};", n % 4).repeat(n % 5);
        expected += &file;
        world.scratch.write(&format!("in/{n:03}.yson"), file);
    }
    let schema = "<strict=%false>[{name=id; type=int64}; {name=text; type=string}]";
    let source = format!("source={{type=files; url=\"in/*.yson\"; schema={schema}}}");
    let output = format!("proxy={:?}; output_table_path=\"//home/t\"", world.cluster.url());
    world.scratch.spec(&format!("type=static_load; {source}; {output}")).succeeds();
    assert!(world.cluster.read_table("//home/t") == rows(&expected));
}

#[test]
fn many_small_files_share_ranges_and_keep_their_order_names_and_headers() {
    let world = World::new();
    for n in 0..200 {
        let csv = if n % 2 == 0 { format!("id,v\n{},v{n}\n", n % 50) } else { format!("v;id\nv{n};{}", n % 50) };
        world.scratch.write(&format!("in/{n:03}.csv"), csv);
    }
    for mode in MODES {
        let load = world.load("dynamic", "in/*.csv", &format!("{mode}; key_columns=[id]; cleanup_policy=drop"));
        let report = load.succeeds().report;
        assert_eq!((&report["rows"], &report["ranges"]), (&200.into(), &50.into()));
        assert_eq!(world.served(), last_of_each(200, 50));
    }

    world.scratch.write("in/102.csv", "id,v\n7,a\n,b\n");
    let keys = "key_columns=[id]; cleanup_policy=drop";
    world.load("dynamic", "in/*.csv", keys).fails(1, "102.csv: the destination, row 2");
    world.load("dynamic", "in/*.csv", &format!("{keys}; on_error={{reject_to=\"//home/bad\"}}")).succeeds();
    let rejected = &world.cluster.read_table("//home/bad")[0];
    assert!(rejected.get("source").unwrap().to_string().contains("102.csv"));
    assert_eq!(rejected.get("row_index").unwrap().as_u64(), Some(1));
}
