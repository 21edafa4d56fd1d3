//! A small binary format: each row is its length in four bytes, then its cells as binary YSON, in the schema's order.

use ytferry_sdk::model::MAX_ROW_BYTES;
use ytferry_sdk::{
    Batch, Codec, Decoded, Decoder, Description, Encoder, Fault, Format, NoOptions, Part, Reject, Result, Schema,
    check_cell, export_codec, wire,
};

pub struct Framed;

export_codec!(Framed);

fn check(format: &Format, schema: &Schema) -> Result<()> {
    format.options::<NoOptions>()?;
    if schema.strict { Ok(()) } else { Err(Fault::options("this format needs a strict schema")) }
}

impl Codec for Framed {
    fn describe(&self) -> Vec<Description> {
        vec![Description::new("framed", "Rows as a length and their cells")]
    }

    fn decoder(&self, format: &Format, schema: &Schema, _: Part) -> Result<Box<dyn Decoder>> {
        check(format, schema)?;
        Ok(Box::new(FramedDecoder { schema: schema.clone(), pending: Vec::new() }))
    }

    fn encoder(&self, format: &Format, schema: &Schema) -> Result<Box<dyn Encoder>> {
        check(format, schema)?;
        Ok(Box::new(FramedEncoder))
    }
}

struct FramedEncoder;

impl Encoder for FramedEncoder {
    fn encode(&mut self, batch: &Batch, out: &mut Vec<u8>) -> Result<()> {
        let mut cells = Vec::new();
        for row in 0..batch.rows {
            batch.columns.iter().for_each(|column| wire::write_cell(&mut cells, column.get(row)));
            out.extend_from_slice(&(cells.len() as u32).to_le_bytes());
            out.append(&mut cells);
        }
        Ok(())
    }
}

struct FramedDecoder {
    schema: Schema,
    /// Input is cut at any byte, so the end of one push waits here for the next.
    pending: Vec<u8>,
}

impl FramedDecoder {
    fn read_row(&self, cells: &[u8], batch: &mut Batch) -> Result<()> {
        let mut at = 0;
        for (declared, column) in self.schema.columns.iter().zip(&mut batch.columns) {
            let (cell, end) = wire::read_cell(cells, at).ok_or_else(|| Fault::data("the row has too few cells"))?;
            check_cell(&declared.ty, cell).map_err(|fault| fault.in_column(&declared.name))?;
            column.push(cell)?;
            at = end;
        }
        if at == cells.len() { Ok(()) } else { Err(Fault::data("the row has too many cells")) }
    }
}

impl Decoder for FramedDecoder {
    fn push(&mut self, mut bytes: Vec<u8>) -> Result<()> {
        self.pending.append(&mut bytes);
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        if self.pending.is_empty() { Ok(()) } else { Err(Fault::data("the input ends inside a row")) }
    }

    fn next_batch(&mut self) -> Result<Option<Decoded>> {
        let (mut batch, mut rejects) = (Batch::new(&self.schema), Vec::new());
        let mut rest = &self.pending[..];
        while let Some((length, after)) = rest.split_first_chunk() {
            let length = u32::from_le_bytes(*length) as usize;
            if length > MAX_ROW_BYTES {
                return Err(Fault::data("a row is larger than 128 MiB"));
            }
            let Some((cells, after)) = after.split_at_checked(length) else { break };
            match self.read_row(cells, &mut batch) {
                Ok(()) => batch.rows += 1,
                Err(fault) => {
                    batch.abandon_row();
                    rejects.push(Reject { fault: fault.in_row(batch.rows), raw: cells.to_vec() });
                }
            }
            rest = after;
        }
        let taken = self.pending.len() - rest.len();
        self.pending.drain(..taken);
        Ok((taken > 0).then_some(Decoded { batch, rejects }))
    }
}

#[test]
fn rows_come_back_however_the_bytes_are_cut() {
    use ytferry_sdk::{Cell, Primitive, decode_all, encode_all, schema::Column};

    let (format, schema) = (Format::parse("framed").unwrap(), Schema::strict(vec![Column::new("n", Primitive::Int64)]));
    let mut batch = Batch { rows: 1, ..Batch::new(&schema) };
    batch.columns[0].push(Cell::Int64(-300)).unwrap();
    let bytes = encode_all(&mut *Framed.encoder(&format, &schema).unwrap(), [&batch]).unwrap();
    let mut decoder = Framed.decoder(&format, &schema, Part::default()).unwrap();
    assert_eq!(decode_all(&mut *decoder, bytes.chunks(1)).unwrap(), [batch.into()]);
}
