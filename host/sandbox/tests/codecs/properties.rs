//! What holds for every codec: rows come back as they were, however the bytes are cut, and the sandbox changes nothing.

use std::collections::BTreeSet;

use ytferry_model::batch::{Decoded, Fault, FaultKind, Format, Result};
use ytferry_model::schema::Schema;
use ytferry_sandbox::{BuiltIn, PluginKind};

use crate::random::{Random, Reach};
use crate::support::{Subject, exact_rows, input, whole};

const TEXT: Reach = Reach { bytes: false, ..Reach::ALL };
const TABULAR: Reach = Reach { undeclared_columns: false, ..TEXT };
const SCALARS: Reach = Reach { nodes: false, undeclared_columns: false, ..Reach::ALL };
const COLUMNAR: Reach = Reach { special_decimals: false, ..Reach::ALL };

/// `CODEC_SEEDS=10000` looks further.
fn seeds() -> u64 {
    std::env::var("CODEC_SEEDS").map_or(60, |count| count.parse().unwrap())
}

/// All that a host sees of a decoder, apart from where its batches end.
fn outcome(schema: &Schema, decoded: Result<Vec<Decoded>>) -> Result<impl PartialEq + std::fmt::Debug + use<>, String> {
    // The sandbox keeps control characters out of messages.
    let show = |fault: &Fault| {
        let column = fault.column.as_deref().unwrap_or_default();
        format!("{:?} {column} {}", fault.place, fault.message).replace(char::is_control, " ")
    };
    let decoded = decoded.map_err(|fault| show(&fault))?;
    let rejects = decoded.iter().flat_map(|it| &it.rejects).map(|reject| show(&reject.fault));
    Ok((exact_rows(schema, decoded.iter().map(|it| &it.batch)), rejects.collect::<Vec<_>>()))
}

fn check(format: &str, reach: Reach) {
    let (native, sandboxed) = (Subject::native(format), Subject::sandboxed(format));
    let is_columnar = matches!(&*native.format.name, "arrow" | "parquet");
    for seed in 0..seeds() {
        let mut random = Random::new(seed, reach);
        let schema = random.schema();
        let batches = random.batches(&schema);
        let expected = exact_rows(&schema, &batches);
        let types: Vec<_> = schema.columns.iter().map(|column| column.ty.to_string()).collect();
        let case = format!("{format}, seed {seed}, {types:?}");
        let check_rows = |how: &str, decoded: Result<Vec<Decoded>>| {
            let batches = decoded.and_then(whole).unwrap_or_else(|fault| panic!("{how}: {fault}; {case}"));
            let rows = exact_rows(&schema, &batches);
            assert_eq!(rows.iter().zip(&expected).find(|(found, wanted)| found != wanted), None, "{how}; {case}");
            assert_eq!(rows.len(), expected.len(), "{how}; {case}");
        };

        let bytes = native.encode(&schema, &batches).unwrap_or_else(|fault| panic!("{fault}; {case}"));
        assert!(sandboxed.encode(&schema, &batches).unwrap() == bytes, "the sandbox writes other bytes; {case}");
        let step = random.rng.usize(1..=bytes.len().max(1));
        for step in [bytes.len() / 500 + 1, step, usize::MAX] {
            check_rows(&format!("steps of {step}"), native.decode(&schema, &bytes, step, None));
        }
        check_rows("sandboxed", sandboxed.decode(&schema, &bytes, step, None));

        let splits = native.codec.splits(&native.format, input(&bytes), 300).unwrap();
        assert_eq!(sandboxed.codec.splits(&native.format, input(&bytes), 300).unwrap(), splits, "{case}");
        if !splits.is_empty() {
            let parts = splits.into_iter().map(|split| native.decode(&schema, &bytes, step, Some(split)));
            check_rows(
                "by splits",
                parts.collect::<Result<Vec<_>>>().map(|parts| parts.into_iter().flatten().collect()),
            );
        }
        let inferred = native.infer(&bytes);
        assert_eq!(sandboxed.infer(&bytes), inferred, "{case}");
        if is_columnar {
            assert_eq!(inferred.as_ref(), Ok(&schema), "{case}");
            continue;
        }

        // The libraries behind the columnar formats may panic on damage, which only the sandbox contains.
        let mut damaged = bytes;
        damaged.insert(random.rng.usize(..=damaged.len()), random.rng.choice(*b"\0\x01\"\\\n;{}\xFF").unwrap());
        let in_sandbox = sandboxed.decode(&schema, &damaged, step, None);
        assert!(!in_sandbox.as_ref().is_err_and(|fault| fault.kind != FaultKind::Data), "{in_sandbox:?}; {case}");
        assert_eq!(
            outcome(&schema, in_sandbox),
            outcome(&schema, native.decode(&schema, &damaged, step, None)),
            "{case}"
        );
    }
}

macro_rules! suite {
    ($($name:ident: $format:literal, $reach:expr;)+) => {
        $(#[test] fn $name() { check($format, $reach) })+

        #[test]
        fn every_built_in_format_is_in_the_suite() {
            let tested: BTreeSet<_> = [$($format),+].map(|format| Format::parse(format).unwrap().name).into();
            assert_eq!(tested, BuiltIn::names(PluginKind::Codec).map(String::from).collect());
        }
    };
}

suite! {
    binary_yson: "yson", Reach::ALL;
    positional_yson: "<complex_type_mode=positional;skip_null_values=%true>yson", Reach::ALL;
    text_yson: "<format=text>yson", Reach::ALL;
    pretty_yson: "<format=pretty;string_keyed_dict_mode=named>yson", Reach::ALL;
    skiff: "skiff", Reach::ALL;
    json_lines: "<annotate_ambiguous=%true>json", TEXT;
    json_array: "<array=%true;format=pretty;annotate_ambiguous=%true;skip_null_values=%true>json", TEXT;
    cluster_json: "<encode_utf8=%true;annotate_with_types=%true;stringify_nan_and_infinity=%true>json", Reach::ALL;
    csv: "<keep_blank_rows=%true>csv", TABULAR;
    tsv: "<keep_blank_rows=%true;null_values=[NULL]>tsv", TABULAR;
    dsv: "dsv", SCALARS;
    schemaful_dsv: "schemaful_dsv", Reach { nulls: false, ..SCALARS };
    arrow_stream: "arrow", COLUMNAR;
    arrow_file: "<file=%true>arrow", COLUMNAR;
    parquet: "<row_group_rows=20>parquet", COLUMNAR;
}
