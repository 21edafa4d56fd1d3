use std::sync::{Arc, Mutex};

use tokio::task::spawn_blocking;
use ytferry_engine::pipeline::WIRE_ZSTD_LEVEL;
use ytferry_engine::{Block, Frame, Result, lock};
use ytferry_model::batch::{Batch, Encoder};
use ytferry_model::schema::Schema;

use crate::transforms::LoadedFormat;

/// The most that a frame decodes to. A proxy holds a whole frame in memory.
const FRAME_BYTES: usize = 2 << 20;

/// Turns batches into rows for a cluster, off the I/O threads. Each block holds whole rows.
#[derive(Clone)]
pub struct RowEncoder {
    format: LoadedFormat,
    encoder: Arc<Mutex<Box<dyn Encoder>>>,
    pub compresses: bool,
}

impl RowEncoder {
    /// `format` is [`LoadedFormat::table_yson`].
    pub async fn new(format: &LoadedFormat, schema: &Schema) -> Result<Self> {
        let (format, schema) = (format.clone(), schema.clone());
        let open = move || {
            let encoder = format.codec().encoder(format.format(), &schema).map_err(|fault| format.error(fault))?;
            Ok(Self { format, encoder: Arc::new(Mutex::new(encoder)), compresses: true })
        };
        spawn_blocking(open).await?
    }

    pub async fn encode(&self, batch: Batch) -> Result<Block> {
        let Self { format, encoder, compresses } = self.clone();
        let encode = move || {
            let bytes = lock(&encoder).encode_owned(batch);
            let bytes = bytes.map_err(|fault| format.error(fault))?;
            if !compresses {
                return Ok(Block::Plain(bytes.into()));
            }
            let frames = bytes.chunks(FRAME_BYTES).map(|piece| Frame::compress(piece, WIRE_ZSTD_LEVEL));
            frames.collect::<Result<_>>().map(Block::Zstd)
        };
        spawn_blocking(encode).await?
    }
}
