//! Arrow and Parquet. `tests/interop/test_formats.py` checks them against other implementations.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ytferry_model::batch::{Input, Part, Result, decode_all};

use crate::support::{Subject, assert_fails, columns};

struct Counted(Vec<u8>, AtomicU64);

impl Input for Counted {
    fn size(&self) -> u64 {
        self.0.size()
    }

    fn read(&self, offset: u64, length: usize) -> Result<Vec<u8>> {
        self.0.read(offset, length).inspect(|bytes| _ = self.1.fetch_add(bytes.size(), Relaxed))
    }
}

#[test]
fn a_split_of_parquet_reads_only_its_row_group_and_the_footer() {
    let (parquet, schema) = (Subject::sandboxed("<row_group_rows=1000;compression=none>parquet"), columns("s:utf8"));
    let rows: String = (0..10_000).map(|row| format!("{{s=\"{row:0100}\"}};")).collect();
    let file = Arc::new(Counted(parquet.write(&schema, rows).unwrap(), AtomicU64::new(0)));
    let mut splits = parquet.codec.splits(&parquet.format, file.clone(), 1).unwrap();
    assert_eq!(splits.len(), 10);
    let part = Part { input: file.clone(), split: Some(splits.remove(4)) };
    let decoded = decode_all(&mut *parquet.codec.decoder(&parquet.format, &schema, part).unwrap(), []).unwrap();
    assert_eq!(decoded.iter().map(|it| it.batch.rows).sum::<usize>(), 1000);
    assert!(file.1.load(Relaxed) < file.size() / 4);
}

#[test]
fn nothing_is_rounded_on_the_way_in_or_out() {
    for subject in ["arrow", "parquet"].map(Subject::native) {
        let nan = r#"{x="\xFF\xFF\xFF\xFF"}"#;
        let decimal = columns("x:{type_name=decimal;precision=5;scale=4}");
        assert_fails(subject.write(&decimal, nan), &["column \"x\"", "NaN"]);
        for (written, row, read, reason) in [
            ("x:timestamp", "{x=0u};{x=1500000u}", "x:datetime", "finer"),
            ("x:int64", "{x=0};{x=128}", "x:int8", "out of range"),
            ("x:int64", "{x=0};{x=9007199254740993}", "x:double", "exactly"),
            ("x:string", r#"{x=a};{x="\xFF"}"#, "x:utf8", "UTF-8"),
        ] {
            let bytes = subject.write(&columns(written), row).unwrap();
            assert_fails(subject.read(Some(&columns(read)), bytes), &["row 2", "column \"x\"", reason]);
        }
    }
}

#[test]
fn a_file_that_is_cut_short_is_an_error() {
    let schema = columns("n:int64");
    for subject in ["arrow", "<file=%true>arrow", "parquet"].map(Subject::sandboxed) {
        let bytes = subject.write(&schema, "{n=1};".repeat(100)).unwrap();
        assert_fails(subject.read(Some(&schema), &bytes[..bytes.len() * 2 / 3]), &["cut short"]);
    }
}
