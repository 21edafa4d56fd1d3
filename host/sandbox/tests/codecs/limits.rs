//! Input past a limit is refused with a message that names it.

use ytferry_model::MAX_ROW_BYTES;
use ytferry_model::batch::{Batch, Cell, Part};

use crate::support::{SCHEMALESS, Subject, assert_fails, columns, schema};

#[test]
fn a_row_without_end_is_refused_at_the_limit() {
    for (format, start) in [("yson", "{s=\""), ("json", "{\"s\":\""), ("csv", "s\n\""), ("dsv", "s=")] {
        let subject = Subject::sandboxed(format);
        let mut decoder = subject.codec.decoder(&subject.format, &columns("s:string"), Part::default()).unwrap();
        let filler = std::iter::repeat_n(vec![b'x'; 4 << 20], MAX_ROW_BYTES / (4 << 20) + 1);
        let pushed = [start.into()].into_iter().chain(filler).try_for_each(|bytes| {
            decoder.push(bytes)?;
            decoder.next_batch().map(drop)
        });
        assert_fails(pushed, &["line", "128 MiB"]);
    }
}

#[test]
fn a_columnar_file_with_a_row_past_the_limit_is_refused() {
    let schema = columns("s:string");
    let mut batch = Batch { rows: 1, ..Batch::new(&schema) };
    batch.columns[0].push(Cell::String(&vec![0; MAX_ROW_BYTES + 1])).unwrap();
    for format in ["arrow", "<compression=none>parquet"] {
        let subject = Subject::native(format);
        let bytes = subject.encode(&schema, std::slice::from_ref(&batch)).unwrap();
        assert_fails(subject.batches(&schema, &bytes).map(drop), &["row 1", "128 MiB"]);
    }
}

#[test]
fn a_length_past_the_limit_is_refused_before_its_bytes_come() {
    let claims: [(&str, &[u8], &str); 3] = [
        ("yson", b"{\x01\x02s=\x01\xFE\xFF\xFF\xFF\x07", "128 MiB"),
        ("skiff", b"\0\0\x01\xFF\xFF\xFF\x7F", "128 MiB"),
        ("arrow", b"\xFF\xFF\xFF\xFF\xFF\xFF\xFF\x7F", "16 MiB"),
    ];
    for (format, bytes, limit) in claims {
        let subject = Subject::sandboxed(format);
        let mut decoder = subject.codec.decoder(&subject.format, &columns("s:string"), Part::default()).unwrap();
        decoder.push(bytes.to_vec()).unwrap();
        assert_fails(decoder.next_batch(), &[limit]);
    }
    let footer_claim = b"PAR1\xFF\xFF\xFF\x7FPAR1";
    assert_fails(Subject::sandboxed("parquet").infer(footer_claim), &["damaged"]);
}

#[test]
fn nesting_stops_at_255_brackets() {
    for (format, key) in [("yson", "a="), ("json", "\"a\":")] {
        let (subject, schema) = (Subject::sandboxed(format), schema(SCHEMALESS));
        let row = |depth: usize| format!("{{{key}{}{}}}", "[".repeat(depth - 1), "]".repeat(depth - 1));
        let deepest = subject.batches(&schema, row(255).as_bytes()).unwrap();
        assert_eq!(subject.batches(&schema, &subject.encode(&schema, &deepest).unwrap()), Ok(deepest));
        for depth in [256, 1_000_000] {
            assert_fails(subject.batches(&schema, row(depth).as_bytes()), &["line 1", "255"]);
        }
    }
}
