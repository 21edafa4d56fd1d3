use hmac::{Hmac, KeyInit, Mac};
use ytferry_model::batch::{Cell, Column, Kind, Options, Setup, Transform};

use crate::support::{Job, KEY, Ranges, SCHEMALESS, assert_fails, built_in, rows, schema};

pub fn hmac(key: &[u8], message: &[u8]) -> String {
    hex::encode(Hmac::<sha2::Sha256>::new_from_slice(key).unwrap().chain_update(message).finalize().into_bytes())
}

pub fn masked(text: &str) -> String {
    format!("{:?}", hmac(KEY.as_bytes(), text.as_bytes()))
}

#[test]
fn agrees_with_the_hmac_crate_at_every_length() {
    let bytes: Vec<u8> = (0..=255).collect();
    let mut column = Column::new(Kind::String);
    // Neighbours differ in length, so that lanes finish at different blocks.
    for length in (0..200).map(|index| index * 77 % 200) {
        column.push(if length % 50 == 7 { Cell::Null } else { Cell::String(&bytes[..length]) }).unwrap();
    }
    for transform in [&ytferry_transforms::Mask as &dyn Transform, &*built_in("mask")] {
        for key in [&bytes[..1], &bytes[..64], &bytes[..65]] {
            let (options, secrets) = (Options::from_yson("{columns=[a]}").unwrap(), vec![("key".into(), key.into())]);
            let setup = Setup { options, secrets, schema: schema("[{name=a;type=string}]") };
            let output = transform.open(&setup).unwrap().1.apply(column.len(), vec![column.clone()]).unwrap();
            for (input, output) in column.iter().zip(output.columns[0].iter()) {
                match input {
                    Cell::String(message) => assert_eq!(output, Cell::String(hmac(key, message).as_bytes())),
                    _ => assert_eq!(output, Cell::Null),
                }
            }
        }
    }
}

#[test]
fn a_masked_key_ends_the_sort_order() {
    let sorted =
        "<unique_keys=%true>[{name=a;type=int64;sort_order=ascending};{name=b;type=int64;sort_order=ascending}]";
    let job = Job::new(sorted).with("mask", "{columns=[b]}");
    assert_eq!(*job.0.output_schema(), schema("[{name=a;type=int64;sort_order=ascending};{name=b;type=utf8}]"));
    assert_eq!(job.run("{a=1;b=-42};{a=2}").unwrap(), rows(format!("{{a=1;b={}}};{{a=2;b=#}}", masked("-42"))));
}

#[test]
fn without_a_schema_null_and_absent_stay_distinct() {
    let job = Job::new(SCHEMALESS).with("mask", "{columns=[e]}");
    assert_eq!(*job.0.output_schema(), schema(SCHEMALESS));
    let expected = format!("{{e={};z=[1]}};{{e=#}};{{z=#}};{{e={}}}", masked("x"), masked("7"));
    assert_eq!(job.run("{e=x;z=[1]};{e=#};{z=#};{e=7u}").unwrap(), rows(expected));
}

#[test]
fn a_misspelled_column_fails_with_or_without_a_schema() {
    let strict = Job::new("[{name=email;type=string}]").try_with(built_in("mask"), "{columns=[emial]}");
    assert_fails(strict, &["transform mask", "did you mean `email`"]);

    // Only the second range is read, as when a run is resumed.
    let ranges = || Ranges::new(&["{a=1}", "{a=2}", "{email=x}"]);
    let read = |options| Job::new(SCHEMALESS).with("mask", options).read(ranges(), &[1]);
    assert_fails(read("{columns=[emial]}"), &["no row has the column `emial`"]);
    assert_eq!(read("{columns=[email]}").unwrap(), rows("{a=2}"));
}
