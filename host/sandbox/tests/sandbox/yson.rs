use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use ytferry_model::batch::{Codec, Fault, Format, Part, decode_all, encode_all};
use ytferry_model::map;
use ytferry_model::yson::{self, Kind, Node, Writer};
use ytferry_sandbox::SandboxedCodec;
use ytferry_yson::Yson;

use crate::support::{SCHEMALESS, rows, schema};

const MIXED: &str = r#"<strict=%false>[
    {name=id; type=int64; required=%true}; {name=size; type=uint8}; {name=ratio; type=double};
    {name=a_name_that_is_longer_than_the_window_of_the_fast_path; type=utf8}; {name=flag; type=boolean};
    {name=point; type_v3={type_name=optional; item={type_name=struct; members=[
        {name=x; type=int32}; {name=y; type={type_name=optional; item=string}}]}}};
    {name=any; type=any}]"#;
const LONG: &str = "a_name_that_is_longer_than_the_window_of_the_fast_path";

fn spell(rows: &[Node], format: yson::Format) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut writer = Writer::new(&mut bytes, format, Kind::ListFragment);
    rows.iter().for_each(|row| writer.node(row));
    bytes
}

/// The output and the messages of the rejects.
fn transcode(
    codec: &dyn Codec,
    table: &str,
    input: &[u8],
    step: usize,
    to: &str,
) -> Result<(Vec<u8>, Vec<String>), Fault> {
    let (table, format) = (schema(table), Format::parse(to)?);
    let decoded = decode_all(&mut *codec.decoder(&format, &table, Part::default())?, input.chunks(step))?;
    decoded.iter().for_each(|decoded| decoded.batch.validate(&table).unwrap());
    let output = encode_all(&mut *codec.encoder(&format, &table)?, decoded.iter().map(|decoded| &decoded.batch))?;
    Ok((output, decoded.iter().flat_map(|decoded| &decoded.rejects).map(|reject| reject.fault.to_string()).collect()))
}

#[test]
fn every_spelling_and_split_gives_the_same_rows() {
    let input = rows(format!(
        r#"{{id=1;size=2u;ratio=-0.;{LONG}="я";flag=%true;point=[1;a];any=[<a=1>#];extra={{k=#}}}};
           <row_index=5>#; {{z=#;point={{x=2}};ratio=3;id=7u}}; {{id=-9223372036854775808;point=[3]}}"#
    ));
    let expected = rows(format!(
        r#"{{id=1;size=2u;ratio=-0.;{LONG}="я";flag=%true;point={{x=1;y=a}};any=[<a=1>#];extra={{k=#}}}};
           {{id=7;ratio=3.;point={{x=2;y=#}};z=#}}; {{id=-9223372036854775808;point={{x=3;y=#}}}}"#
    ));
    let formats = [(yson::Format::Binary, "binary"), (yson::Format::Text, "text"), (yson::Format::Pretty, "pretty")];
    for codec in [&Yson as &dyn Codec, &SandboxedCodec::built_in("yson").unwrap()] {
        for (format, name) in formats {
            let bytes = [b"\xEF\xBB\xBF", &spell(&input, format)[..]].concat();
            for step in [1, 2, 7, 64, bytes.len()] {
                let to = format!("<format={name};skip_null_values=%true>yson");
                assert_eq!(transcode(codec, MIXED, &bytes, step, &to).unwrap(), (spell(&expected, format), vec![]));
            }
        }
    }
}

#[test]
fn bad_rows_are_stepped_over_in_binary_as_in_text() {
    let cases = [
        ("{id=1;size=256u}", "out of range for uint8"),
        (&format!(r#"{{id=1;{LONG}="\xFF"}}"#), "not UTF-8"),
        ("{size=1u}", "cannot be null"),
        ("{id=#}", "cannot be null"),
        ("{id=1;point=[a]}", "in `x`"),
        ("{id=1;any=<a=1>2}", "attributes"),
        ("{id=1;other=<a=1>2}", "attributes"),
        ("17", "a row is a map"),
    ];
    for (row, reason) in cases {
        for format in [yson::Format::Binary, yson::Format::Text] {
            let input = spell(&rows(format!("{{id=0}};{row};{{id=2;padding={}}}", "x".repeat(40))), format);
            let (output, rejects) = transcode(&Yson, MIXED, &input, 1000, "yson").unwrap();
            assert_eq!(rows(output).len(), 2, "{row}");
            assert!(matches!(&rejects[..], [message] if message.contains(reason)), "{row}: {rejects:?}");
        }
    }
    for table in [SCHEMALESS, "[{name=a;type=int64}]"] {
        let (_, rejects) = transcode(&Yson, table, b"{\x01\x02a=\x02\x02;\x01\x02a=\x02\x04;};", 100, "yson").unwrap();
        assert_eq!(rejects, ["byte 0: column \"a\": it occurs twice in the row"]);
    }
}

#[test]
fn syntax_errors_name_their_place() {
    let cases: [(&[u8], &str); 4] = [
        (b"{a=1};\r\n{a=2}\r\n{a=3}", "line 3: expected `;` after the row, found `{`"),
        (b"{a=1};\n{a=\n%tru};", "line 3: expected %true"),
        (b"{a=1};\n{a=\"x", "line 2: the input ends inside a quoted string"),
        (b"{\x01\x02a=\x01\xFE\xFF\xFF\xFF\x07", "byte 0: the row is longer than the limit of 128 MiB"),
    ];
    for (input, message) in cases {
        for step in [1, 100] {
            let error = transcode(&Yson, SCHEMALESS, input, step, "yson").unwrap_err().to_string();
            assert!(error.starts_with(message), "{error}");
        }
    }
}

#[test]
fn binary_rows_come_back_byte_for_byte() {
    let table = "[{name=i;type=int64};{name=u;type=uint64};{name=d;type=double};{name=s;type=string}]";
    let row = (
        any::<i64>(),
        any::<u64>(),
        0..64u32,
        any::<u64>(),
        prop::option::of(prop::collection::vec(any::<u8>(), 0..150)),
    );
    let row = row.prop_map(|(i, u, shift, d, s)| {
        Node::from(map! { "i" => i >> shift, "u" => u >> shift, "d" => f64::from_bits(d), "s" => s.map(Node::bytes) })
    });
    let config = Config { rng_seed: RngSeed::Fixed(1), cases: 100, failure_persistence: None, ..Config::default() };
    let sandboxed = SandboxedCodec::built_in("yson").unwrap();
    let property = |(rows, step): (Vec<Node>, usize)| {
        let input = spell(&rows, yson::Format::Binary);
        for codec in [&Yson as &dyn Codec, &sandboxed] {
            for table in [table, SCHEMALESS] {
                prop_assert_eq!(&transcode(codec, table, &input, step, "yson").unwrap().0, &input);
            }
        }
        Ok(())
    };
    TestRunner::new(config).run(&(prop::collection::vec(row, 0..30), 1..3000usize), property).unwrap();
}
