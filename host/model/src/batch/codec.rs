//! Decoders and encoders. A plugin implements these traits, and so does the sandbox on its behalf.

use std::sync::Arc;

use super::{Batch, Decoded, Description, Fault, Format, Input, Result, Split};
use crate::schema::Schema;

/// The input of a decoder that is not simply pushed a whole stream.
#[derive(Clone)]
pub struct Part {
    /// What a random-access decoder reads. It is empty for the others.
    pub input: Arc<dyn Input>,
    /// One of the codec's own [`splits`](Codec::splits), if the decoder is to start there.
    pub split: Option<Split>,
}

impl Default for Part {
    fn default() -> Self {
        Self { input: Arc::new(Vec::new()), split: None }
    }
}

/// One or more formats.
pub trait Codec: Send + Sync {
    fn describe(&self) -> Vec<Description>;

    fn decoder(&self, format: &Format, schema: &Schema, part: Part) -> Result<Box<dyn Decoder>>;

    fn encoder(&self, format: &Format, schema: &Schema) -> Result<Box<dyn Encoder>>;

    fn infer_schema(&self, format: &Format, _input: Arc<dyn Input>) -> Result<Schema> {
        Err(Fault::options(format!("the {} format needs a schema", format.name)))
    }

    /// Cuts the input into stretches of about `target_bytes`, in order. None at all means that it cannot be cut.
    fn splits(&self, _format: &Format, _input: Arc<dyn Input>, _target_bytes: u64) -> Result<Vec<Split>> {
        Ok(Vec::new())
    }
}

/// Turns one stream into batches. After every `push`, and after `finish`, `next_batch` is called until it gives `None`.
pub trait Decoder: Send {
    /// More input, cut at any byte. The host pushes about a megabyte at a time.
    fn push(&mut self, bytes: Vec<u8>) -> Result<()>;

    /// There is no more input.
    fn finish(&mut self) -> Result<()>;

    /// A batch of about [`BATCH_BYTES`](super::BATCH_BYTES) at most. A bad record that can be stepped
    /// over is a reject; an error ends the stream.
    fn next_batch(&mut self) -> Result<Option<Decoded>>;
}

/// Turns batches into one stream.
pub trait Encoder: Send {
    /// Appends to `out`. An error ends the stream, and should name its row and column.
    fn encode(&mut self, batch: &Batch, out: &mut Vec<u8>) -> Result<()>;

    /// As `encode`, for callers that are done with the batch. It saves the sandbox a copy.
    fn encode_owned(&mut self, batch: Batch) -> Result<Vec<u8>> {
        let mut out = Vec::new();
        self.encode(&batch, &mut out)?;
        Ok(out)
    }

    /// Appends the end of the output, such as a footer.
    fn finish(&mut self, _out: &mut Vec<u8>) -> Result<()> {
        Ok(())
    }
}

/// Drives a decoder over a whole stream, as the host does.
pub fn decode_all<'a>(decoder: &mut dyn Decoder, chunks: impl IntoIterator<Item = &'a [u8]>) -> Result<Vec<Decoded>> {
    let mut batches = Vec::new();
    for chunk in chunks.into_iter().map(Some).chain([None]) {
        match chunk {
            Some(bytes) => decoder.push(bytes.to_vec())?,
            None => decoder.finish()?,
        }
        while let Some(batch) = decoder.next_batch()? {
            batches.push(batch);
        }
    }
    Ok(batches)
}

/// Drives an encoder over a whole stream, as the host does.
pub fn encode_all<'a>(encoder: &mut dyn Encoder, batches: impl IntoIterator<Item = &'a Batch>) -> Result<Vec<u8>> {
    let mut out = Vec::new();
    for batch in batches {
        encoder.encode(batch, &mut out)?;
    }
    encoder.finish(&mut out)?;
    Ok(out)
}
