//! The spellings of rows.

use crate::harness::*;

/// Checks that the stored rows read as `spelled`, and that writing that gives the same stored rows.
#[track_caller]
fn assert_spelling(cluster: &Cluster, format: &str, spelled: &[u8]) {
    let stored = cluster.read_as("//tmp/t", STORED).body;
    let read = cluster.read_as("//tmp/t", format).ok().body;
    if format.ends_with("yson") {
        assert_eq!(rows(&read), rows(spelled));
    } else {
        assert_eq!(read.escape_ascii().to_string(), spelled.escape_ascii().to_string());
    }
    cluster.put("write_table", &format!("path=\"//tmp/t\";input_format={format}"), spelled).ok();
    assert_eq!(cluster.read_as("//tmp/t", STORED).body, stored);
}

#[test]
fn composites_are_named_by_default() {
    let cluster = Cluster::new();
    let schema = "[{name=s;type_v3={type_name=struct;members=[
        {name=v;type={type_name=variant;members=[{name=a;type=int8};{name=b;type=bool}]}};
        {name=d;type={type_name=dict;key=string;value=int8}}]}}]";
    cluster.table("//tmp/t", schema, "{s={d=[[k;1]];v=[b;%true]}}");
    assert_spelling(&cluster, "yson", b"{s={v=[b;%true];d=[[k;1]]}}");
    assert_spelling(&cluster, STORED, b"{s=[[1;%true];[[k;1]]]}");
    assert_spelling(&cluster, "<format=pretty;string_keyed_dict_mode=named>yson", b"{s={v=[b;%true];d={k=1}}}");
    cluster.write("//tmp/t", cluster.read_as("//tmp/t", STORED).body).fails_with(307);
}

#[test]
fn decimals_times_and_uuids_have_text_modes() {
    let cluster = Cluster::new();
    let schema = "[{name=n;type_v3={type_name=list;item={type_name=decimal;precision=5;scale=4}}};{name=u;type=uuid};
        {name=d;type=date};{name=s;type=datetime};{name=t;type=timestamp}]";
    let decimals =
        r#"["\x80\x00\x7A\xB7";"\x7F\xFF\x95\xD2";"\x80\x00\x00\x01";"\xff\xff\xff\xff";"\x00\x00\x00\x02"]"#;
    cluster.table(
        "//tmp/t",
        schema,
        &format!("{{n={decimals};u=abcdefghijklmnop;d=18994;s=1641092645;t=1641092645123456}}"),
    );
    for (mode, uuid) in
        [("text_yt", "61626364-65666768-696a6b6c-6d6e6f70"), ("text_yql", "64636261-6665-6867-696a-6b6c6d6e6f70")]
    {
        let row = format!(
            r#"{{n=["3.1415";"-2.7182";"0.0001";"nan";"-inf"];u={uuid:?};
            d="2022-01-02";s="2022-01-02T03:04:05Z";t="2022-01-02T03:04:05.123456Z"}}"#
        );
        assert_spelling(&cluster, &format!("<decimal_mode=text;time_mode=text;uuid_mode={mode}>yson"), row.as_bytes());
    }
    cluster
        .put("write_table", "path=\"//tmp/t\";input_format=<decimal_mode=text>yson", "{n=[\"0.00001\"]}")
        .fails_with(307);
}

#[test]
fn json_maps_bytes_to_code_points_and_escapes_dollars() {
    let cluster = Cluster::new();
    cluster.table("//tmp/t", "", r#"{s="я";m={"$k"=<a=1>18446744073709551615u};d=1.}"#);
    let rest = r#""m":{"$$k":{"$attributes":{"a":1},"$value":18446744073709551615}},"d":1.0}"#;
    assert_spelling(&cluster, "json", format!("{{\"s\":\"\u{d1}\u{8f}\",{rest}\n").as_bytes());
    assert_spelling(&cluster, "<encode_utf8=%false>json", format!("{{\"s\":\"я\",{rest}\n").as_bytes());
    cluster.write("//tmp/t", "{u=5u}").ok();
    assert_spelling(&cluster, "<annotate_with_types=%true>json", b"{\"u\":{\"$type\":\"uint64\",\"$value\":5}}\n");
    cluster.write("//tmp/t", "{d=%nan}").ok();
    cluster.read_as("//tmp/t", "json").fails_saying("NaN");
    cluster.put("write_table", "path=\"//tmp/t\";input_format=json", "{\"s\":\"я\"}").fails_saying("greater than 255");
}

#[test]
fn skiff_follows_the_given_wire_schema() {
    let cluster = Cluster::new();
    let skiff = |children: &str| format!("<table_skiff_schemas=[{{wire_type=tuple;children=[{children}]}}]>skiff");
    let key = "{name=k;wire_type=int64}";
    cluster.table("//tmp/t", NUMBERED, "{k=1;v=a}");
    let format = skiff(&format!("{key};{{name=\"$other_columns\";wire_type=yson32}}"));
    assert_spelling(&cluster, &format, b"\0\0\x01\0\0\0\0\0\0\0\x0a\0\0\0{\x01\x02v=\x01\x02a;}");
    assert_eq!(cluster.read_as("//tmp/t{k}", &skiff(key)).body, b"\0\0\x01\0\0\0\0\0\0\0");
    assert_eq!(cluster.read_as("//tmp/t", &skiff(key)).status, 400);
    cluster.read_as("//tmp/t", "arrow").fails_saying("does not implement");
}
