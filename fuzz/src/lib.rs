//! What a decoder owes to any input: no panic, valid batches, the same rows however the bytes are cut, and rows that
//! survive being written and read again.

use ytferry_model::batch::{Batch, Codec, Format, Part, decode_all, encode_all};
use ytferry_model::schema::Schema;
use ytferry_model::yson;

/// Every kind of value, under names short enough for a fuzzer to find.
pub const TYPED: &str = "[
    {name=i; type_v3=int16}; {name=u; type=timestamp}; {name=f; type=float}; {name=b; type=boolean};
    {name=s; type=utf8}; {name=y; type=any}; {name=g; type=uuid};
    {name=d; type_v3={type_name=optional; item={type_name=decimal; precision=5; scale=2}}};
    {name=o; type_v3={type_name=optional; item={type_name=optional; item=int32}}};
    {name=l; type_v3={type_name=optional; item={type_name=list; item={type_name=struct; members=[
        {name=a; type=utf8}; {name=b; type={type_name=optional; item=double}}]}}}};
    {name=v; type_v3={type_name=optional; item={type_name=variant; members=[
        {name=a; type=null}; {name=b; type={type_name=dict; key=string; value=yson}}]}}}]";

pub struct Case {
    format: Format,
    schema: Schema,
}

impl Case {
    pub fn new(format: &str, schema: &str) -> Self {
        Self { format: Format::parse(format).unwrap(), schema: Schema::from_node(&yson::parse(schema).unwrap()).unwrap() }
    }

    /// The batches, their rows as canonical YSON, and the number of rejects.
    fn decode(&self, codec: &dyn Codec, bytes: &[u8], step: usize) -> Option<(Vec<Batch>, Vec<u8>, usize)> {
        let mut decoder = codec.decoder(&self.format, &self.schema, Part::default()).unwrap();
        let (mut batches, mut rows, mut rejects) = (Vec::new(), Vec::new(), 0);
        for decoded in decode_all(&mut *decoder, bytes.chunks(step)).ok()? {
            decoded.batch.validate(&self.schema).unwrap();
            (0..decoded.batch.rows).for_each(|row| decoded.batch.write_row(&self.schema, row, &mut rows));
            rejects += decoded.rejects.len();
            batches.push(decoded.batch);
        }
        Some((batches, rows, rejects))
    }
}

/// The first byte chooses the case, and the second how the rest is cut.
pub fn check(codec: &dyn Codec, cases: &[Case], input: &[u8]) {
    let [case, step, bytes @ ..] = input else { return };
    let case = &cases[usize::from(*case) % cases.len()];
    let [whole, cut] = [usize::MAX, usize::from(*step) + 1].map(|step| case.decode(codec, bytes, step));
    assert_eq!(whole.as_ref().map(|it| (&it.1, it.2)), cut.as_ref().map(|it| (&it.1, it.2)));
    if let Some((batches, rows, _)) = whole {
        let written = encode_all(&mut *codec.encoder(&case.format, &case.schema).unwrap(), &batches).unwrap();
        let (_, again, rejects) = case.decode(codec, &written, usize::MAX).unwrap();
        assert_eq!((again, rejects), (rows, 0));
    }
}
