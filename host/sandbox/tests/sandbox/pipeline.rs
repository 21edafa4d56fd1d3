use std::sync::Arc;

use async_trait::async_trait;
use ytferry_engine::{Error, Extent, Payload, Source, Unit};
use ytferry_model::batch::{self, Column, Description, Plan, Setup, Transform, Transformed, Transformer};

use crate::support::{Job, Log, Ranges, assert_fails, rows};

const NUMBERS: &str = "[{name=n;type=int8;required=%true}]";

#[test]
fn many_batches_keep_their_order() {
    let text: String = (0..100_000).map(|n| format!("{{n={n}}};")).collect();
    assert!(Job::new("[{name=n;type=int64}]").run(&text).unwrap() == rows(&text));
}

#[test]
fn a_range_that_is_cut_between_rows_fails() {
    let short = Ranges { counts: vec![3], ..Ranges::new(&["{n=1};{n=2};"]) };
    assert_fails(Job::new(NUMBERS).read(short, &[0]), &["2 rows were read, but the source has 3"]);
}

#[test]
fn a_bad_row_is_named_by_its_index_in_the_table() {
    let outcome = Job::new(NUMBERS).read(Ranges::new(&["{n=1};{n=2}", "{n=3};\n{n=300}"]), &[1]);
    assert_fails(outcome, &["format yson, row #3", "line 2", "column \"n\"", "out of range", "300"]);
}

#[test]
fn rejected_rows_are_logged_and_counted_once_however_often_a_range_is_read() {
    let (log, ranges) = (Log::default(), || Ranges::new(&["{n=1};{n=x};{n=2}", "{};{n=3}"]));
    let kept = Job::new(NUMBERS).rejecting(&log, 2).read(ranges(), &[0, 1, 0]).unwrap();
    assert_eq!(kept, rows("{n=1};{n=2};{n=3};{n=1};{n=2}"));
    let records = log.0.lock().unwrap().clone();
    let places: Vec<_> = records
        .iter()
        .map(|record| (record.get("row_index").unwrap().as_u64(), record.get("raw").unwrap().as_str()))
        .collect();
    assert_eq!(places, [(Some(1), Some("{n=x}")), (Some(3), Some("{}"))]);

    assert_fails(Job::new(NUMBERS).rejecting(&log, 1).read(ranges(), &[0, 1]), &["`max_rejected` = 1", "row #3"]);
}

/// One range of small files.
struct Bundle(Arc<Ranges>);

#[async_trait]
impl Source for Bundle {
    fn name(&self) -> String {
        "files".into()
    }

    fn unit(&self) -> Unit {
        Unit::Bytes
    }

    fn range_count(&self) -> u64 {
        1
    }

    fn extent(&self, _: u64) -> Extent {
        Extent { span: None, bytes: 1 }
    }

    fn stream_memory(&self) -> u64 {
        0
    }

    fn members(&self, _: u64) -> Option<Arc<dyn Source>> {
        Some(self.0.clone())
    }

    async fn read(&self, _: u64) -> ytferry_engine::Result<Payload> {
        Err(Error::failed("a bundle is read through its members"))
    }
}

/// Gives its column back with the bits past the last row clear, as Arrow's builders leave them.
struct ZeroPadding;

impl Transform for ZeroPadding {
    fn describe(&self) -> Description {
        Description::new("zero_padding", "")
    }

    fn open(&self, setup: &Setup) -> batch::Result<(Plan, Box<dyn Transformer>)> {
        let apply = |rows: usize, mut columns: Vec<Column>| {
            let valid = (0..rows).filter(|row| !columns[0].is_null(*row));
            columns[0].validity = vec![valid.map(|row| 1 << row).sum(), 0].into();
            Ok(Transformed { columns, ..Transformed::default() })
        };
        let writes = vec![("n".into(), setup.schema.columns[0].ty.clone())];
        let plan = Plan { reads: vec!["n".into()], writes, ..Plan::default() };
        Ok((plan, Box::new(apply)))
    }
}

#[test]
fn the_rows_of_small_files_are_gathered_whatever_pads_a_bitmap() {
    let files = ["{n=1};{n=#};", "{n=3};", "{n=#};{n=5};"];
    let job = Job::new("[{name=n;type=int64}]").try_with(Arc::new(ZeroPadding), "{}").unwrap();
    assert_eq!(job.read(Bundle(Ranges::new(&files).into()), &[0]).unwrap(), rows(files.concat()));
}
