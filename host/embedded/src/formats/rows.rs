//! Between canonical rows and the rows of a request or a response.

use std::collections::{HashMap, HashSet};
use std::io::BufReader;
use std::ops::Range;
use std::sync::Arc;

use ytferry_model::batch::{Cell, wire};
use ytferry_model::schema::cell::{Respeller, Spelling};
use ytferry_model::schema::{Column, Schema, Type};
use ytferry_model::yson::{self, Kind, Node, Parser, Writer};
use ytferry_model::{BString, ByteSlice, map};

use super::skiff::ToSkiff;
use super::{Format, Syntax};
use crate::chunks::{Chunk, ChunkReader};
use crate::error::{Result, error};
use crate::fields::count;
use crate::proxy::{Input, Output};
use crate::records::Piece;
use crate::rows::{Intake, TableWriter};

const SEND_BYTES: usize = 256 << 10;

/// Writes the rows of a request body.
pub(crate) fn receive_rows(format: &Format, input: Input, writer: TableWriter) -> Result<Vec<Arc<Chunk>>> {
    let source = row_source(format, input, writer.schema)?;
    Intake::new(writer, format.modes).run(source)
}

/// Appends more of a request's rows to its argument, as YSON, and gives `None` at their end.
type RowSource<'a> = Box<dyn FnMut(&mut Vec<u8>) -> Result<Option<Piece>> + 'a>;

pub(crate) fn row_source<'a, 'b: 'a>(
    format: &'a Format,
    mut input: Input<'b>,
    schema: &Schema,
) -> Result<RowSource<'a>> {
    Ok(match &format.syntax {
        Syntax::Yson(_) => Box::new(move |out| input.next(out)),
        Syntax::Skiff(skiff) => {
            let mut rows = skiff.decoder(schema, input)?;
            Box::new(move |out| rows.next(out))
        }
        Syntax::Json(json) => {
            let mut values = serde_json::Deserializer::from_reader(BufReader::new(input.into_reader())).into_iter();
            Box::new(move |out| {
                let Some(value) = values.next() else { return Ok(None) };
                Writer::new(out, yson::Format::Binary, Kind::ListFragment).node(&json.decode(value?)?);
                Ok(Some(Piece::Plain))
            })
        }
    })
}

/// Which control rows a read asks for.
#[derive(Clone, Copy, Default, serde::Deserialize)]
#[serde(default)]
pub(crate) struct Controls {
    enable_table_index: bool,
    enable_range_index: bool,
    enable_row_index: bool,
}

/// Sends stored rows in a format.
pub(crate) struct RowSender<'a> {
    format: &'a Format,
    /// The selected columns, unless that is all of them.
    columns: Option<HashSet<BString>>,
    /// The selected columns whose values the format spells otherwise than they are stored.
    respelled: HashMap<&'a [u8], &'a Type>,
    /// Skiff is made from binary YSON, many rows at a time.
    skiff: Option<ToSkiff>,
    controls: Controls,
    shaped: Vec<u8>,
    pending: Vec<u8>,
}

impl<'a> RowSender<'a> {
    pub fn new(
        format: &'a Format,
        schema: &'a Schema,
        columns: Option<Vec<BString>>,
        controls: Controls,
    ) -> Result<Self> {
        let is_all = |columns: &HashSet<_>| schema.strict && schema.columns.iter().all(|it| columns.contains(&it.name));
        let columns = columns.map(HashSet::from_iter).filter(|columns| !is_all(columns));
        let is_selected = |column: &Column| columns.as_ref().is_none_or(|names| names.contains(&column.name));
        let respelled = schema.columns.iter().filter(|column| is_selected(column) && format.modes.affects(&column.ty));
        let respelled = respelled.map(|column| (column.name.as_slice(), &column.ty)).collect();
        let skiff = match &format.syntax {
            Syntax::Skiff(skiff) => Some(skiff.encoder(schema.project(is_selected))?),
            _ => None,
        };
        Ok(Self { format, columns, respelled, skiff, controls, shaped: Vec::new(), pending: Vec::new() })
    }

    /// Says which range and row come next, in control rows such as `<row_index=5>#`.
    pub fn begin_range(&mut self, range: u64, row: u64, output: &mut Output) -> Result<()> {
        self.flush(output)?;
        if let Some(skiff) = &mut self.skiff {
            skiff.encoder.seek(row.cast_signed(), range.cast_signed());
            return Ok(());
        }
        let controls = [
            ("table_index", std::mem::take(&mut self.controls.enable_table_index).then_some(0)),
            ("range_index", self.controls.enable_range_index.then_some(range)),
            ("row_index", self.controls.enable_row_index.then_some(row)),
        ];
        for (name, value) in controls.into_iter().filter_map(|(name, value)| Some((name, value?))) {
            let control = Node::ENTITY.with_attributes(map! { name => count(value) });
            spell(self.format, &control.to_bytes(yson::Format::Binary), &mut self.pending)?;
        }
        Ok(())
    }

    pub fn rows(&mut self, chunk: &Chunk, rows: Range<u64>, output: &mut Output) -> Result<()> {
        let mut reader = ChunkReader::open(chunk)?;
        if self.sends_whole_rows() && matches!(self.format.syntax, Syntax::Yson(yson::Format::Binary)) {
            self.flush(output)?;
            let bytes = reader.offset_of(rows.start)?..reader.offset_of(rows.end)?;
            return reader.send(bytes, output);
        }
        reader.rows(rows, |row, _| self.row(row, output))
    }

    /// Sends one row, given without its `;`.
    pub fn row(&mut self, row: &[u8], output: &mut Output) -> Result<()> {
        let whole_rows = self.sends_whole_rows();
        if !whole_rows {
            self.shape(row)?;
        }
        spell(self.format, if whole_rows { row } else { &self.shaped }, &mut self.pending)?;
        if self.pending.len() >= SEND_BYTES { self.flush(output) } else { Ok(()) }
    }

    /// What a lookup answers for an absent key.
    pub fn missing_row(&mut self) -> Result<()> {
        spell(self.format, b"#", &mut self.pending)
    }

    fn sends_whole_rows(&self) -> bool {
        self.columns.is_none() && self.respelled.is_empty() && !self.format.skip_nulls
    }

    pub fn finish(mut self, output: &mut Output) -> Result<()> {
        self.flush(output)
    }

    fn flush(&mut self, output: &mut Output) -> Result<()> {
        match &mut self.skiff {
            Some(skiff) => output.write(&skiff.convert(&self.pending)?)?,
            None => output.write(&self.pending)?,
        }
        self.pending.clear();
        Ok(())
    }

    /// Puts the wanted cells of `row` in `shaped`, still as binary YSON.
    fn shape(&mut self, row: &[u8]) -> Result<()> {
        let (out, modes) = (&mut self.shaped, self.format.modes);
        let respeller = Respeller { from: Some(Spelling::POSITIONAL), to: modes.spelling, convert_numbers: false };
        out.clear();
        out.push(b'{');
        for (name, cell) in wire::pairs(row).into_iter().flatten() {
            let unselected = self.columns.as_ref().is_some_and(|columns| !columns.contains(name.as_bstr()));
            if unselected || self.format.skip_nulls && cell == Cell::Null {
                continue;
            }
            wire::write_key(out, name);
            let start = out.len();
            wire::write_cell(out, cell);
            if let Some(ty) = self.respelled.get(name) {
                let stored = out.split_off(start);
                respeller
                    .value(ty, &stored, out)
                    .map_err(|cause| error!("Bad column {:?}", name.as_bstr()).caused_by(cause))?;
                if modes.text.affects(ty) {
                    let value = yson::parse(out.split_off(start))?;
                    out.append(&mut modes.text.print(ty, value)?);
                }
            }
            out.push(b';');
        }
        out.push(b'}');
        Ok(())
    }
}

/// Appends one item that is in binary YSON.
fn spell(format: &Format, item: &[u8], out: &mut Vec<u8>) -> Result<()> {
    match &format.syntax {
        Syntax::Yson(yson::Format::Binary) | Syntax::Skiff(_) => {
            out.extend_from_slice(item);
            out.push(b';');
        }
        Syntax::Yson(style) => {
            let (mut parser, mut writer) =
                (Parser::new(item, Kind::Node), Writer::new(out, *style, Kind::ListFragment));
            let first = parser.event()?;
            parser.walk_value(first, |event| writer.event(event))?;
        }
        Syntax::Json(json) => out.extend(json.encode(&yson::parse(item)?)?.iter().chain(b"\n")),
    }
    Ok(())
}
