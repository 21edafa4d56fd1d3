//! The SDK's macros, run natively under the host's pipeline.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use ytferry_sdk::{Date, RowResult, Secret, Yson, columns, transform};

use crate::support::{Job, assert_fails, rows, schema};

#[derive(Deserialize, Serialize)]
struct Point {
    x: i64,
}

columns! {
    struct Place<'a> { index: u32, word as "the word": Option<&'a str> }
}

columns! {
    struct Word<'a> { place: Place<'a>, lengths: Vec<i64>, moved: Yson<Point>, r#type: Date }
}

transform! {
    fn words<'a>(_: &Options, text as "free text": &'a str, steps: Vec<i64>, point: Yson<Point>) -> Vec<Word<'a>> {
        let word = |(word, index): (&'a str, u32)| Word {
            place: Place { index, word: Some(word) },
            lengths: vec![word.len() as i64],
            moved: Yson(Point { x: point.0.x + steps.iter().sum::<i64>() }),
            r#type: Date(index.into()),
        };
        text.split_whitespace().zip(0..).map(word).collect()
    }
    drops steps, point;
}

#[derive(Deserialize)]
struct Options {
    key: Secret,
}

transform! {
    fn longer_than_key(options: &Options, n: &str) -> RowResult<bool> {
        Ok(n.parse::<usize>()? > options.key.0.len())
    }
    renames n => m;
}

#[test]
fn typed_columns_go_in_and_out() {
    let table = r#"[{name="free text";type=string}; {name=steps;type_v3={type_name=list;item=uint8}};
        {name=point;type_v3={type_name=struct;members=[{name=x;type=int32}]}}]"#;
    let job = || Job::new(table).try_with(Arc::new(words {}), "{}").unwrap();
    let types: Vec<_> = job().0.output_schema().columns.iter().map(|column| column.name.to_string()).collect();
    assert_eq!(types, ["free text", "place", "lengths", "moved", "type"]);
    let expected = r#"{"free text"="a bc"; place={index=0u;"the word"=a}; lengths=[1]; moved={x=13}; type=0u};
                      {"free text"="a bc"; place={index=1u;"the word"=bc}; lengths=[2]; moved={x=13}; type=1u}"#;
    assert_eq!(job().run(r#"{"free text"="a bc";steps=[1u;2u];point=[10]}"#).unwrap(), rows(expected));
    assert_fails(job().run("{steps=[];point=[0]}"), &["row #0", "free text", "take an Option"]);
}

#[test]
fn a_filter_has_options_secrets_and_errors() {
    let open = |table| Job::new(table).try_with(Arc::new(longer_than_key {}), "{}");
    let job = || open("[{name=n;type=utf8}]").unwrap();
    assert_eq!(*job().0.output_schema(), schema("[{name=m;type=utf8}]"));
    assert_eq!(job().run(r#"{n="6"};{n="7"}"#).unwrap(), rows(r#"{m="7"}"#));
    assert_fails(job().run(r#"{n="7"};{n=x}"#), &["row #1", "invalid digit"]);
    assert_fails(open("[{name=n;type=double}]"), &["column \"n\"", "the transform takes &str"]);
}
