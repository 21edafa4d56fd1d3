//! CSV as people and spreadsheets save it.

use crate::support::{Subject, assert_fails, columns, rows};

fn csv() -> Subject {
    Subject::native("csv")
}

#[test]
fn every_way_of_saving_gives_the_same_rows() {
    let expected =
        rows(r#"{id=1;name="Ann, \"A\"";price=1234.5;day=19753u}; {id=2;name="two\nlines";price=#;day=19754u}"#);
    let saved = [
        "id,name,price,day\n1,\"Ann, \"\"A\"\"\",1234.5,2024-01-31\n2,\"two\nlines\",,2024-02-01\n",
        "id,name,price,day\r\n1,\"Ann, \"\"A\"\"\",1234.5,2024-01-31\r\n\r\n,,,\r\n2,\"two\nlines\",,2024-02-01",
        "id;name;price;day\n1;\"Ann, \"\"A\"\"\";1234,5;31.01.2024\n2;\"two\nlines\";;01.02.2024\n",
        "sep=|\nid|name|price|day\n1|\"Ann, \"\"A\"\"\"|1 234,50|31/01/2024\n2|\"two\nlines\"||01/02/2024\n",
        "id\tname\tprice\tday\n1\t\"Ann, \"\"A\"\"\"\t1,234.5\t1/31/2024\n2\t\"two\nlines\"\t\t2/1/2024\n",
        "Sales report,,,\n\nid,name,price,day,\n1,\"Ann, \"\"A\"\"\",1234.5,31 Jan 2024,\n2,\"two\nlines\",,1 Feb 2024,\n",
        "id, name, price, day\n1, \"Ann, \"\"A\"\"\", 1234.5, 2024/01/31\n2, \"two\nlines\", , 2024/02/01\n",
    ];
    let declared = columns("id:int64 name:utf8 price:double day:date");
    for text in saved {
        assert_eq!(csv().read(None, text), Ok(expected.clone()), "{text}");
        assert_eq!(csv().read(Some(&declared), text.replace("name", " Name ")), Ok(expected.clone()), "{text}");
    }
}

#[test]
fn inference_keeps_codes_and_long_ids_as_text() {
    let text = "a,b,c,d,e,f,g\n007,123456789012345678901234567890,+4915112345,18446744073709551615,1.5,TRUE,2024-01-31 09:30\n";
    assert_eq!(csv().infer(text.as_bytes()), Ok(columns("a:utf8 b:utf8 c:utf8 d:uint64 e:double f:bool g:timestamp")));
}

#[test]
fn a_late_row_that_contradicts_the_schema_is_an_error() {
    let head = format!("id,n\n{}", "1,2\n".repeat(30_000));
    let inferred = csv().infer(head.as_bytes()).unwrap();
    for (row, reason) in [("3,x", "expected a number"), ("3,1.5", "whole number"), ("3,007", "leading_zeros")] {
        assert_fails(csv().read(Some(&inferred), format!("{head}{row}\n")), &["line 30002", "column \"n\"", reason]);
    }
    assert_eq!(csv().read(Some(&inferred), "id,n\n1,007\n"), Ok(rows("{id=1;n=7}")));
}

#[test]
fn what_is_ambiguous_names_the_option_that_settles_it() {
    let cases = [
        ("id,day\n1,01/02/2024\n", "date_order", "<date_order=mdy>csv", "{id=1;day=19724u}"),
        ("id;n\n1;1,234\n", "decimal_separator", "<decimal_separator=\",\">csv", "{id=1;n=1.234}"),
        ("1,2\n3,4\n", "header", "<header=%false>csv", "{column_1=1;column_2=2};{column_1=3;column_2=4}"),
        ("id,n\n,kg\n1,2\n3,4\n", "skip_after_header", "<skip_after_header=1>csv", "{id=1;n=2};{id=3;n=4}"),
        ("a,b\nid,n\n1,2\n3,4\n", "skip_lines", "<skip_lines=1>csv", "{id=1;n=2};{id=3;n=4}"),
        ("n\nx\n2\n3\n", "header", "<header=%true>csv", r#"{n=x};{n="2"};{n="3"}"#),
        ("id,size\n1,\"5 inch\n", "quoting", "<quoting=%false>csv", r#"{id=1;size="\"5 inch"}"#),
    ];
    for (text, option, settled, expected) in cases {
        assert_fails(csv().read(None, text), &["line", option]);
        assert_eq!(Subject::native(settled).read(None, text), Ok(rows(expected)), "{text}");
    }
    assert_fails(csv().read(None, b"id,name\n1,\xC8\xE2\xE0\xED\n"), &["line 2", "encoding=windows-1251"]);
    assert_fails(csv().read(None, "id,name\n1,a\n2,b\n3,c,d\n"), &["line 4", "3 fields"]);
}

#[test]
fn null_and_the_empty_string_stay_apart() {
    let schema = columns("s:string n:int64");
    let written = csv().write(&schema, r#"{s=""};{n=1};{}"#).unwrap();
    assert_eq!(written, b"s,n\n\"\",\n,1\n,\"\"\n");
    assert_eq!(csv().read(Some(&schema), written), Ok(rows(r#"{s="";n=#};{s=#;n=1};{s=#;n=#}"#)));
}

#[test]
fn what_a_text_format_cannot_hold_names_its_column() {
    let schema = columns("s:string list:{type_name=list;item=int8} x:double");
    for (format, row, column) in [
        ("csv", r#"{s="\xFF"}"#, "\"s\""),
        ("json", r#"{s="\xFF"}"#, "\"s\""),
        ("json", "{x=%nan}", "\"x\""),
        ("dsv", "{list=[1]}", "\"list\""),
        ("schemaful_dsv", "{x=1.}", "\"s\""),
    ] {
        assert_fails(Subject::native(format).write(&schema, row), &[column]);
    }
}
