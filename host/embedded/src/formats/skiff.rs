//! Skiff, through the codec library that the plugin is built from.

use ytferry_model::batch::{self, Codec, Decoder, Encoder, Options, Part, decode_all};
use ytferry_model::schema::Schema;
use ytferry_model::yson::Map;
use ytferry_skiff::SkiffEncoder;
use ytferry_yson::Yson;

use crate::error::{Result, bail};
use crate::proxy::Input;
use crate::records::Piece;

#[derive(Clone)]
pub(super) struct Skiff(batch::Format);

impl Skiff {
    pub fn new(options: &Map) -> Result<Self> {
        if !options.contains_key("table_skiff_schemas") {
            bail!("Missing required parameter /table_skiff_schemas");
        }
        let mut options = options.clone();
        options.retain(|key, _| key == "table_skiff_schemas" || key == "skiff_schema_registry");
        Ok(Self(batch::Format { name: "skiff".into(), options: Options(options) }))
    }

    pub fn encoder(&self, schema: Schema) -> Result<ToSkiff> {
        Ok(ToSkiff { encoder: SkiffEncoder::new(&self.0, &schema)?, schema })
    }

    pub fn decoder<'a>(&self, schema: &Schema, input: Input<'a>) -> Result<FromSkiff<'a>> {
        Ok(FromSkiff {
            input: Some(input),
            decoder: ytferry_skiff::Skiff.decoder(&self.0, schema, Part::default())?,
            encoder: Yson.encoder(&batch::Format::table_yson(), schema)?,
        })
    }
}

pub(super) struct ToSkiff {
    pub encoder: SkiffEncoder,
    schema: Schema,
}

impl ToSkiff {
    /// Converts whole canonical rows.
    pub fn convert(&mut self, rows: &[u8]) -> Result<Vec<u8>> {
        let mut decoder = Yson.decoder(&batch::Format::table_yson(), &self.schema, Part::default())?;
        let mut out = Vec::new();
        for decoded in decode_all(&mut *decoder, [rows])? {
            self.encoder.encode(&without_rejects(decoded)?, &mut out)?;
        }
        Ok(out)
    }
}

pub(super) struct FromSkiff<'a> {
    /// `None` once it has ended.
    input: Option<Input<'a>>,
    decoder: Box<dyn Decoder>,
    encoder: Box<dyn Encoder>,
}

impl FromSkiff<'_> {
    /// Appends more rows to `out` as binary YSON; `None` at the end.
    pub fn next(&mut self, out: &mut Vec<u8>) -> Result<Option<Piece>> {
        loop {
            if let Some(decoded) = self.decoder.next_batch()? {
                self.encoder.encode(&without_rejects(decoded)?, out)?;
                return Ok(Some(Piece::Plain));
            }
            let Some(input) = &mut self.input else { return Ok(None) };
            let mut bytes = Vec::new();
            if input.next(&mut bytes)?.is_some() {
                self.decoder.push(bytes)?;
            } else {
                self.decoder.finish()?;
                self.input = None;
            }
        }
    }
}

fn without_rejects(decoded: batch::Decoded) -> Result<batch::Batch> {
    decoded.rejects.into_iter().next().map_or(Ok(decoded.batch), |reject| Err(reject.fault.into()))
}
