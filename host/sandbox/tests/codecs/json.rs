use crate::support::{SCHEMALESS, Subject, assert_fails, columns, rows, rows_of, schema};

fn json() -> Subject {
    Subject::native("json")
}

#[test]
fn lines_and_arrays_give_the_same_rows() {
    for text in [
        "{\"a\":1,\"b\":\"я\"}\n{\"a\":2}\n",
        "\r\n{\"a\":1,\"b\":\"\\u044f\"}\r\n\r\n{\"b\":null,\"a\":2}",
        "[\n  {\n    \"a\": 1,\n    \"b\": \"я\"\n  },\n  {\"a\": 2}\n]\n",
        "{\"a\":1,\"b\":\"я\"}{\"a\":2.0}",
    ] {
        assert_eq!(json().read(Some(&columns("a:int64 b:utf8")), text), Ok(rows("{a=1;b=\"я\"};{a=2;b=#}")), "{text}");
    }
}

#[test]
fn inference_finds_nested_types_and_keeps_long_ids() {
    let text = r#"{"id":123456789012345678901234567890,"n":1,"tags":["a"],"at":{"x":1},"any":1}
                  {"id":"007","n":1.5,"tags":[],"at":{},"any":"one"}"#;
    let list = "{type_name=list;item={type_name=optional;item=utf8}}";
    let record = "{type_name=struct;members=[{name=x;type={type_name=optional;item=int64}}]}";
    assert_eq!(
        json().infer(text.as_bytes()),
        Ok(columns(&format!("id:utf8 n:double tags:{list} at:{record} any:yson")))
    );
    let expected = r#"{id="123456789012345678901234567890";n=1.;tags=[a];at={x=1};any=1};
                      {id="007";n=1.5;tags=[];at={x=#};any=one}"#;
    assert_eq!(json().read(None, text), Ok(rows(expected)));
}

#[test]
fn a_bad_line_is_stepped_over_with_its_place() {
    let schema = columns("a:int64");
    for (line, reason) in [
        (r#"{"a":1.5}"#, "column \"a\": expected a whole number"),
        (r#"{"a":"007"}"#, "leading_zeros"),
        (r#"{"a":9223372036854775808}"#, "out of range"),
        (r#"{"a":1,"a":2}"#, "twice"),
        (r#"{"b":1}"#, "strict"),
        (r#"{"a":1,}"#, "not JSON: a comma before the bracket"),
        (r#"{"a":NaN}"#, "NaN or Infinity without quotes"),
        ("// a remark", "a comment"),
        ("17", "must be a JSON object"),
    ] {
        let text = format!("{{\"a\":1}}\n{line}\n{{\"a\":3}}\n");
        assert_fails(json().read(Some(&schema), &text), &["line 2", reason]);
        let batches: Vec<_> =
            json().decode(&schema, text.as_bytes(), 5, None).unwrap().into_iter().map(|it| it.batch).collect();
        assert_eq!(rows_of(&schema, &batches), rows("{a=1};{a=3}"), "{line}");
    }
    assert_fails(json().read(Some(&schema), "[{\"a\":1},\n{\"a\":2}"), &["line 2", "ends inside the array"]);
}

#[test]
fn the_default_is_for_other_tools_and_encode_utf8_for_clusters() {
    let table = columns("s:utf8 day:date price:{type_name=decimal;precision=5;scale=4}");
    let row = r#"{s="я";day=1u;price="\x80\x00\x7A\xB7"}"#;
    assert_eq!(
        json().write(&table, row).unwrap(),
        "{\"s\":\"я\",\"day\":\"1970-01-02\",\"price\":\"3.1415\"}\n".as_bytes()
    );
    let cluster = Subject::native("<encode_utf8=%true>json").write(&schema(SCHEMALESS), r#"{"$s"="я";n=[<a=1>2]}"#);
    assert_eq!(cluster.unwrap(), "{\"$$s\":\"Ñ\u{8f}\",\"n\":[{\"$attributes\":{\"a\":1},\"$value\":2}]}\n".as_bytes());
}
