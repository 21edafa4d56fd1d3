//! Writing and reading static tables.

use std::time::Duration;

use ytferry_embedded::Options;
use ytferry_model::yson::{Format, Node};

use crate::harness::*;

fn cluster() -> Cluster {
    Cluster::with(Options { failed_write_lock_hold: Duration::ZERO, ..Options::default() })
}

#[test]
fn rows_come_back_with_explicit_nulls_in_schema_order() {
    let cluster = cluster();
    cluster.table("//tmp/t", "<strict=%false>[{name=a;type=uint8};{name=b;type=any}]", "<table_index=0>#;{z=1;a=2}");
    assert_eq!(cluster.read_as("//tmp/t", "<format=text>yson").text(), "{\"a\"=2u;\"b\"=#;\"z\"=1;};\n");
    assert_eq!(rows(cluster.read_as("//tmp/t", "<skip_null_values=%true>yson").body), rows("{a=2u;z=1}"));
    assert_eq!(cluster.get("//tmp/t/@data_weight"), y("17"));
    cluster.write("//tmp/t", "").ok();
    assert_eq!(cluster.get("//tmp/t/@row_count"), y("0"));
}

/// Binary input meets the fast check first and text input the parser, and the two must agree.
#[test]
fn each_type_takes_its_values_and_no_others_in_both_spellings() {
    let cluster = cluster();
    let pair = "members=[{name=a;type=int8};{name=b;type={type_name=optional;item=utf8}}]";
    let cases = [
        ("int8", "-128;127", "128;#;1.;a"),
        ("uint16", "65535u", "65536u;-1"),
        ("date", "49672u", "49673u"),
        ("float", "1.5;%nan", "1e39;1"),
        ("bool", "%true", "1"),
        ("utf8", "\"я\"", r#""\xff""#),
        ("json", r#""{\"a\":[1]}""#, r#""{";"\"\xff\"""#),
        ("uuid", "abcdefghijklmnop", "short"),
        ("void", "#", "1"),
        ("{type_name=decimal;precision=3;scale=1}", r#""\x80\x00\x03\xe7""#, r#""\x80\x00\x03\xe8";"\x80""#),
        ("{type_name=optional;item=yson}", "#;[<a=1>2];{a=b}", "<a=1>2"),
        ("{type_name=optional;item={type_name=optional;item=int8}}", "#;[#];[1]", "1;[];[1;2]"),
        ("{type_name=list;item=uint8}", "[];[1u]", "[1];[#];{}"),
        ("{type_name=tuple;elements=[{type=bool};{type=string}]}", "[%true;a]", "[%true];[%true;a;b]"),
        (&format!("{{type_name=struct;{pair}}}"), "[1;#];[1;x]", "[];[1;x;2];{a=1}"),
        (&format!("{{type_name=variant;{pair}}}"), "[0;1];[1;#]", "[2;1];[0;x];[a;1];[-1;1]"),
        ("{type_name=dict;key=string;value=int8}", "[[a;1];[a;2]]", "[[a]];{a=1}"),
    ];
    for (index, (ty, good, bad)) in cases.iter().enumerate() {
        let path = format!("//tmp/t{index}");
        cluster.table(&path, &format!("[{{name=c;type_v3={ty}}}]"), "");
        for (values, fits) in [(good, true), (bad, false)] {
            for (value, spelling) in rows(values).iter().flat_map(|it| [(it, Format::Binary), (it, Format::Text)]) {
                let row = Node::from(ytferry_model::map! { "c" => value.clone() });
                let body = [row.to_bytes(spelling), vec![b';']].concat();
                let reply = cluster.put("write_table", &format!("path={path:?};input_format={STORED}"), body);
                assert_eq!(reply.status == 200, fits, "{value} as {ty}: {}", reply.text());
                assert!(!fits || rows(cluster.read_as(&path, STORED).body) == [row]);
            }
        }
    }
}

#[test]
fn bad_rows_are_refused_with_their_codes() {
    let cluster = cluster();
    cluster.table("//tmp/t", "<unique_keys=%true>[{name=k;type=int64;required=%true;sort_order=descending}]", "{k=5}");
    cluster.write("//tmp/t", "{k=1};{k=2}").fails_with(301);
    cluster.write("//tmp/t", "{k=1};{k=1}").fails_with(306);
    cluster.write("<append=%true>//tmp/t", "{k=6}").fails_with(301);
    cluster.write("<append=%true>//tmp/t", "{k=5}").fails_with(306);
    for violation in ["{}", "{k=1;other=1}", "{k=1;k=1}"] {
        cluster.write("//tmp/t", violation).fails_with(307);
    }
    cluster.write("//tmp/t", "<row_index=0>#;{k=1}").fails_saying("Control attributes are not supported");
    cluster.write("//tmp/t", "[1]").fails_saying("expected a map");
    cluster.write("//tmp/missing", "").fails_with(500);
    cluster.table("//tmp/weak", "", "");
    cluster.write("//tmp/weak", b"{\x01\x02a=#;\x01\x02a=#;};").fails_with(307);
    assert_eq!(cluster.read("//tmp/t"), rows("{k=5}"));
}

#[test]
fn heavy_rows_and_keys_need_raised_limits() {
    let cluster = cluster();
    cluster.table("//tmp/t", "[{name=k;type=string;sort_order=ascending};{name=v;type=string}]", "");
    for (key, value) in [(1, 16 << 20), ((16 << 10) + 1, 1)] {
        let row = Node::from(ytferry_model::map! { "k" => "k".repeat(key), "v" => "v".repeat(value) });
        let row = [row.to_bytes(Format::Binary), vec![b';']].concat();
        cluster.write("//tmp/t", &row).fails_with(308);
        cluster
            .put("write_table", "path=\"//tmp/t\";table_writer={max_row_weight=134217728;max_key_weight=262144}", &row)
            .ok();
        assert!(cluster.read_as("//tmp/t", "yson").body == row);
    }
    cluster.put("write_table", "path=\"//tmp/t\";table_writer={max_row_weight=134217729}", "").fails_saying("128 MiB");
}

#[test]
fn path_attributes_decide_the_schema_after_a_write() {
    let cluster = cluster();
    let sorted = || cluster.get("//tmp/t/@sorted") == y("%true");
    cluster.table("//tmp/t", "", "");
    cluster.write("<sorted_by=[a;b]>//tmp/t", "{b=1};{a=1};{a=1u};{a=1.};{a=%false};{a=x};{a=[1]};{a=[1;0]}").ok();
    assert!(sorted() && cluster.text("//tmp/t/@schema_mode") == "weak");
    cluster.write("<append=%true;sorted_by=[b]>//tmp/t", "").fails_saying("Sort columns mismatch");
    cluster.write("<append=%true;sorted_by=[a]>//tmp/t", "{a=[2]}").ok();
    cluster.write("<append=%true>//tmp/t", "{a=0}").ok();
    assert!(!sorted());

    for attribute in ["schema=[]", "compression_codec=lz4", "optimize_for=scan"] {
        cluster.write(&format!("<append=%true;{attribute}>//tmp/t"), "").fails_saying("not compatible");
    }
    cluster.write("<sorted_by=[k];schema=[]>//tmp/t", "").fails_saying("not compatible");
    cluster.write(&format!("<schema={NUMBERED};compression_codec=zstd_3>//tmp/t[#5:]"), "").ok();
    assert!(sorted() && cluster.text("//tmp/t/@compression_codec") == "zstd_3" && cluster.read("//tmp/t").is_empty());
    cluster.write("<sorted_by=[v]>//tmp/t", "").fails_saying("must be compatible");
}

#[test]
fn ranges_select_rows_by_index_key_bound_and_prefix() {
    let cluster = cluster();
    let schema =
        "[{name=a;type=string;sort_order=ascending};{name=b;type=int64;sort_order=ascending};{name=n;type=int64}]";
    cluster.table("//tmp/t", schema, "{n=0};{a=x;b=1;n=1};{a=x;b=2;n=2}");
    cluster.write("<append=%true>//tmp/t", "{a=x;b=3;n=3};{a=y;b=1;n=4}").ok();
    for (selector, expected) in [
        ("//tmp/t[#1:#3,#2,#4:#1,#4:#99]", "1224"),
        ("//tmp/t[x]", "123"),
        ("//tmp/t[(x,2):y]", "23"),
        ("//tmp/t[(x,2,0):]", "34"),
        ("//tmp/t[(#)]", "0"),
        ("//tmp/t[x:#3]", "12"),
        ("<ranges=[{lower_limit={key=[x;<type=max>#]}}]>//tmp/t", "4"),
        ("<ranges=[{upper_limit={key=[x;<type=min>#]}}]>//tmp/t", "0"),
        (r#"<ranges=[{lower_limit={key_bound=[">";[x;1]]};upper_limit={key_bound=["<=";[x]]}}]>//tmp/t"#, "23"),
        ("<lower_limit={row_index=3}>//tmp/t", "34"),
        ("<ranges=[]>//tmp/t", ""),
    ] {
        let numbers: String = cluster.read(selector).iter().map(|row| row.get("n").unwrap().to_string()).collect();
        assert_eq!(numbers, expected, "{selector}");
    }
    assert_eq!(cluster.read("//tmp/t{n,unknown}[#4]"), rows("{n=4}"));
    let indexed = cluster.query(
        "read_table",
        "path=\"//tmp/t{}[z,y,#1]\";control_attributes={enable_row_index=%true;enable_range_index=%true}",
    );
    assert_eq!(y(&indexed.headers["x-yt-response-parameters"]).get("start_row_index"), Some(&y("4")));
    assert_eq!(rows(indexed.body), rows("<range_index=1>#;<row_index=4>#;{};<range_index=2>#;<row_index=1>#;{}"));
    assert!(!cluster.read_as("//tmp/t[z]", "yson").headers["x-yt-response-parameters"].contains("start_row_index"));
    cluster.table("//tmp/unsorted", "", "{a=1}");
    cluster.read_as("//tmp/unsorted[1]", "yson").fails_saying("unsorted");
}

#[test]
fn alter_only_relaxes_a_table_with_rows() {
    let cluster = cluster();
    let alter = |schema: &str| cluster.post("alter_table", &format!("path=\"//tmp/t\";schema={schema}"));
    cluster.table("//tmp/t", "[{name=a;type=int32;required=%true}]", "{a=1}");
    for stricter in ["[]", "[{name=a;type=int8}]", "[{name=a;type=int32;sort_order=ascending}]"] {
        alter(stricter).fails_with(316);
    }
    alter("[{name=a;type=int64};{name=b;type=string}]").ok();
    cluster.write("//tmp/t", "").ok();
    alter(NUMBERED).ok();
    let column = "{name=v;required=%false;type=string;type_v3={type_name=optional;item=string}}";
    assert_eq!(cluster.get("//tmp/t/@schema/1"), y(column));
}
