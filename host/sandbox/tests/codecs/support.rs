use std::sync::Arc;

use ytferry_model::batch::{Batch, Codec, Decoded, Format, Input, Part, Result, Split, decode_all, encode_all};
use ytferry_model::schema::Schema;
use ytferry_model::yson::{self, Node};
use ytferry_sandbox::SandboxedCodec;

pub const SCHEMALESS: &str = "<strict=%false>[]";

pub fn schema(text: &str) -> Schema {
    Schema::from_node(&yson::parse(text).unwrap()).unwrap()
}

/// A schema from `name:type` pairs. The types are optional.
pub fn columns(pairs: &str) -> Schema {
    let column = |(name, ty)| format!("{{name={name};type_v3={{type_name=optional;item={ty}}}}};");
    schema(&format!("[{}]", pairs.split(' ').filter_map(|pair| pair.split_once(':')).map(column).collect::<String>()))
}

/// One build of a codec, with a format.
pub struct Subject {
    pub codec: Box<dyn Codec>,
    pub format: Format,
}

impl Subject {
    pub fn native(format: &str) -> Self {
        let format = Format::parse(format).unwrap();
        let codec: Box<dyn Codec> = match &*format.name {
            "yson" => Box::new(ytferry_yson::Yson),
            "skiff" => Box::new(ytferry_skiff::Skiff),
            "json" => Box::new(ytferry_json::Json),
            "csv" | "tsv" => Box::new(ytferry_csv::Csv),
            "dsv" | "schemaful_dsv" => Box::new(ytferry_dsv::Dsv),
            "arrow" => Box::new(ytferry_arrow::Arrow),
            "parquet" => Box::new(ytferry_parquet::Parquet),
            other => panic!("no native build of {other}"),
        };
        Self { codec, format }
    }

    pub fn sandboxed(format: &str) -> Self {
        let format = Format::parse(format).unwrap();
        Self { codec: Box::new(SandboxedCodec::built_in(&format.name).unwrap()), format }
    }

    pub fn is_random_access(&self) -> bool {
        self.codec.describe().iter().any(|it| it.name == self.format.name && it.random_access)
    }

    pub fn encode(&self, schema: &Schema, batches: &[Batch]) -> Result<Vec<u8>> {
        encode_all(&mut *self.codec.encoder(&self.format, schema)?, batches)
    }

    /// Pushes `bytes`, or one split of them, `step` bytes at a time.
    pub fn decode(&self, schema: &Schema, bytes: &[u8], step: usize, split: Option<Split>) -> Result<Vec<Decoded>> {
        let (input, pushed) = match &split {
            _ if self.is_random_access() => (bytes.to_vec(), &[][..]),
            Some(split) => (Vec::new(), &bytes[split.start as usize..split.end as usize]),
            None => (Vec::new(), bytes),
        };
        let part = Part { input: Arc::new(input), split };
        let decoded = decode_all(&mut *self.codec.decoder(&self.format, schema, part)?, pushed.chunks(step))?;
        decoded.iter().for_each(|decoded| decoded.batch.validate(schema).unwrap());
        Ok(decoded)
    }

    pub fn infer(&self, bytes: &[u8]) -> Result<Schema> {
        self.codec.infer_schema(&self.format, input(bytes))
    }

    /// The batches of an input; a rejected record is an error.
    pub fn batches(&self, schema: &Schema, bytes: &[u8]) -> Result<Vec<Batch>> {
        whole(self.decode(schema, bytes, 1 << 20, None)?)
    }

    /// The rows of an input, under its inferred schema unless one is given.
    pub fn read(&self, schema: Option<&Schema>, bytes: impl AsRef<[u8]>) -> Result<Vec<Node>> {
        let schema = schema.cloned().map_or_else(|| self.infer(bytes.as_ref()), Ok)?;
        Ok(rows_of(&schema, &self.batches(&schema, bytes.as_ref())?))
    }

    /// Encodes rows that are given as YSON.
    pub fn write(&self, schema: &Schema, rows: impl AsRef<[u8]>) -> Result<Vec<u8>> {
        self.encode(schema, &Self::native("yson").batches(schema, rows.as_ref()).unwrap())
    }
}

pub fn input(bytes: &[u8]) -> Arc<dyn Input> {
    Arc::new(bytes.to_vec())
}

pub fn whole(decoded: Vec<Decoded>) -> Result<Vec<Batch>> {
    let batch = |mut it: Decoded| if it.rejects.is_empty() { Ok(it.batch) } else { Err(it.rejects.remove(0).fault) };
    decoded.into_iter().map(batch).collect()
}

pub fn rows(text: impl AsRef<[u8]>) -> Vec<Node> {
    yson::parse_list_fragment(text).unwrap()
}

pub fn rows_of(schema: &Schema, batches: &[Batch]) -> Vec<Node> {
    let all = batches.iter().flat_map(|batch| (0..batch.rows).map(move |row| batch.named_row(schema, row)));
    all.map(|row| row.unwrap().into()).collect()
}

/// Each row in canonical YSON, in which equal values are equal bytes.
pub fn exact_rows<'a>(schema: &Schema, batches: impl IntoIterator<Item = &'a Batch>) -> Vec<ytferry_model::BString> {
    let spell = |batch: &Batch, row| {
        let mut bytes = Vec::new();
        batch.write_row(schema, row, &mut bytes);
        bytes.into()
    };
    batches.into_iter().flat_map(|batch| (0..batch.rows).map(move |row| spell(batch, row))).collect()
}

#[track_caller]
pub fn assert_fails<T>(outcome: Result<T>, words: &[&str]) {
    let message = outcome.err().unwrap_or_else(|| panic!("it should fail with {words:?}")).to_string();
    assert!(words.iter().all(|word| message.contains(word)), "{words:?} are not all in: {message}");
}
