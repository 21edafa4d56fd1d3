//! Files cut into ranges.

use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::task::spawn_blocking;
use ytferry_engine::pipeline::Coding;
use ytferry_engine::remote::{Kit, Recipe};
use ytferry_engine::{Block, Context, Count, Error, Extent, Payload, Result, Retry, Source, Unit};
use ytferry_model::batch::{Head, Input, Part, Split};
use ytferry_model::yson::Node;

use super::input::PackedFile;
use super::offsets::Offsets;
use super::{Compression, InputFile, Text, peek};

/// How much of a stream a codec is shown to infer a schema.
const SAMPLE_BYTES: usize = (4 << 20) + 1;
/// A guess at how much larger compressed data gets, and at the size of a stream.
const EXPANSION: u64 = 4;
const STREAM_BYTES: u64 = 64 << 20;
/// A row group, or a decompressor's window, and the pieces on their way.
const STREAM_MEMORY: u64 = 4 << 20;
const RANDOM_ACCESS_MEMORY: u64 = 32 << 20;
const FILES_CUT_AT_ONCE: usize = 8;
/// A range costs a destination several requests, so small files are bundled once there are more files than this.
const ENOUGH_RANGES: usize = 64;
/// Several files of a bundle are open at once, outside the memory budget.
const SMALL_FILE_BYTES: u64 = 1 << 20;
/// A job's recipe lists them all.
const MOST_BUNDLED_FILES: usize = 250;

/// How files are read.
#[derive(Clone)]
pub struct Reading {
    pub coding: Coding,
    /// The codec reads at offsets, so a stream or a compressed file has to be [spooled](InputFile::spool).
    pub random_access: bool,
    pub text: Text,
    pub retry: Retry,
}

impl Reading {
    /// Enough of the file to infer its schema. The result's calls block.
    pub async fn sample(&self, file: &InputFile) -> Result<Arc<dyn Input>> {
        if self.random_access {
            return Ok(self.offsets(file, 0));
        }
        let (head, is_whole) = self.retry.run(|_| file.head(self.text, SAMPLE_BYTES)).await?;
        Ok(if is_whole { Arc::new(Vec::from(head)) } else { Arc::new(Head(head.into())) })
    }

    fn offsets(&self, file: &InputFile, skipped: u64) -> Arc<dyn Input> {
        Arc::new(Offsets::new(file.clone(), skipped, self.retry.clone()))
    }

    /// The length of the file's byte order mark, or `None` if the codec does not see its bytes as they are saved.
    async fn plain_from(&self, file: &InputFile) -> Result<Option<u64>> {
        let length = Compression::MAGIC_BYTES.max(Text::MARK_BYTES);
        let attempt = |_| async { peek(file.saved(0..file.size().min(length as u64)).await?, length).await };
        let (head, _) = self.retry.run(attempt).await?;
        let (mark, encoding) = self.text.survey(&head)?;
        Ok((file.compression_of(&head) == Compression::None && encoding.is_none()).then_some(mark as u64))
    }

    async fn cut(&self, file: InputFile, range_bytes: u64) -> Result<Vec<Piece>> {
        let file = Arc::new(file);
        let is_large = file.size() * if self.random_access { EXPANSION } else { 1 } > range_bytes;
        if is_large
            && file.sha256.is_none()
            && let Some(skipped) = self.plain_from(&file).await?
        {
            let (Coding { codec, format, culprit }, input) = (self.coding.clone(), self.offsets(&file, skipped));
            let splits = spawn_blocking(move || codec.splits(&format, input, range_bytes)).await?;
            let splits = splits.map_err(|fault| culprit.error(fault))?;
            if splits.len() > 1 {
                let piece =
                    |(split, index)| Piece { file: file.clone(), is_first: index == 0, skipped, split: Some(split) };
                return Ok(splits.into_iter().zip(0..).map(piece).collect());
            }
        }
        Ok(vec![Piece { file, is_first: true, skipped: 0, split: None }])
    }
}

/// A file, or a stretch of one.
#[derive(Clone)]
struct Piece {
    file: Arc<InputFile>,
    is_first: bool,
    /// The length of the byte order mark, which a split's offsets leave out.
    skipped: u64,
    /// `None` is the whole file.
    split: Option<Split>,
}

/// The bytes of files as their codec is to see them, in order. A file is several ranges if the codec can cut it.
pub struct FileSource {
    name: String,
    random_access: bool,
    text: Text,
    retry: Retry,
    /// A range is one piece, or a bundle of whole files.
    ranges: Vec<Vec<Piece>>,
}

/// A [`FileSource`] of one range.
#[derive(Serialize, Deserialize)]
struct Packed {
    random_access: bool,
    encoding: Option<String>,
    name: String,
    pieces: Vec<PackedPiece>,
}

#[derive(Serialize, Deserialize)]
struct PackedPiece {
    file: PackedFile,
    is_first: bool,
    skipped: u64,
    split: Option<(u64, u64, Node)>,
}

impl FileSource {
    pub const RECIPE: &str = "piece of a file";

    pub async fn rebuild(recipe: &Recipe, kit: &Kit, retry: &Retry) -> Result<Self> {
        let Packed { random_access, encoding, name, pieces: packed } = recipe.fields()?;
        let (text, mut pieces) = (encoding.map_or(Ok(Text::Binary), |name| Text::named(&name))?, Vec::new());
        for PackedPiece { file, is_first, skipped, split } in packed {
            let split = split.map(|(start, end, context)| Split {
                start,
                end,
                context: context.as_bytes().unwrap_or_default().into(),
            });
            pieces.push(Piece { file: file.unpack(kit, retry).await?.into(), is_first, skipped, split });
        }
        Ok(Self { name, random_access, text, retry: retry.clone(), ranges: vec![pieces] })
    }

    pub async fn new(name: String, files: Vec<InputFile>, reading: Reading, range_bytes: u64) -> Result<Self> {
        let cut = |file: InputFile| {
            let (reading, name) = (reading.clone(), file.name().to_owned());
            async move { reading.cut(file, range_bytes).await.context(name) }
        };
        let pieces: Vec<_> = stream::iter(files).map(cut).buffered(FILES_CUT_AT_ONCE).try_concat().await?;
        let Reading { random_access, text, retry, .. } = reading;
        Ok(Self { name, random_access, text, retry, ranges: pieces.into_iter().map(|piece| vec![piece]).collect() })
    }

    /// Joins neighbouring files into ranges of up to `range_bytes`, if they are many. Only a pipeline can read those.
    #[must_use]
    pub fn bundled(mut self, range_bytes: u64) -> Self {
        let files = self.ranges.iter().flatten().filter(|piece| piece.is_first).count();
        let most_files = files.div_ceil(ENOUGH_RANGES).min(MOST_BUNDLED_FILES);
        let mut room = 0;
        for piece in std::mem::take(&mut self.ranges).into_iter().flatten() {
            let is_small = piece.split.is_none() && self.estimate(&piece) <= SMALL_FILE_BYTES;
            let bytes = if is_small { self.estimate(&piece) } else { u64::MAX };
            match self.ranges.last_mut() {
                Some(bundle) if bundle.len() < most_files && bytes < room => {
                    bundle.push(piece);
                    room -= bytes;
                }
                _ => {
                    self.ranges.push(vec![piece]);
                    room = range_bytes.saturating_sub(bytes);
                }
            }
        }
        self
    }

    fn estimate(&self, Piece { file, split, .. }: &Piece) -> u64 {
        let saved = split.as_ref().map_or(file.size(), |split| split.end - split.start);
        let expansion = if self.random_access || file.looks_compressed() { EXPANSION } else { 1 };
        if file.is_stream() { STREAM_BYTES } else { saved * expansion }
    }

    fn pieces(&self, index: u64) -> &[Piece] {
        &self.ranges[index as usize]
    }
}

#[async_trait]
impl Source for FileSource {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn range_name(&self, index: u64) -> String {
        match self.pieces(index) {
            [Piece { file, is_first: false, skipped, split: Some(split) }] => {
                format!("{} from byte {}", file.name(), split.start + skipped)
            }
            [Piece { file, .. }] => file.name().to_owned(),
            _ => self.name(),
        }
    }

    fn starts_input(&self, index: u64) -> bool {
        self.pieces(index)[0].is_first
    }

    fn unit(&self) -> Unit {
        Unit::Bytes
    }

    fn range_count(&self) -> u64 {
        self.ranges.len() as u64
    }

    fn extent(&self, index: u64) -> Extent {
        Extent { span: None, bytes: self.pieces(index).iter().map(|piece| self.estimate(piece)).sum() }
    }

    fn stream_memory(&self) -> u64 {
        if self.random_access { RANDOM_ACCESS_MEMORY } else { STREAM_MEMORY }
    }

    fn part(&self, index: u64) -> Part {
        let Piece { file, split, .. } = &self.pieces(index)[0];
        let input = if self.random_access {
            Arc::new(Offsets::new((**file).clone(), 0, self.retry.clone()))
        } else {
            Part::default().input
        };
        Part { input, split: split.clone() }
    }

    fn members(&self, index: u64) -> Option<Arc<dyn Source>> {
        let bundle = Some(self.pieces(index)).filter(|pieces| pieces.len() > 1)?;
        let ranges = bundle.iter().map(|piece| vec![piece.clone()]).collect();
        Some(Arc::new(Self { name: self.name(), retry: self.retry.clone(), ranges, ..*self }))
    }

    async fn recipe(&self, index: u64, kit: &Kit) -> Result<Recipe> {
        let mut pieces = Vec::new();
        for Piece { file, is_first, skipped, split } in self.pieces(index).iter().cloned() {
            let split = split.map(|split| (split.start, split.end, Node::bytes(split.context)));
            pieces.push(PackedPiece { file: file.pack(kit).await?, is_first, skipped, split });
        }
        let encoding = (self.text != Text::Binary).then(|| self.text.name().to_owned());
        Recipe::new(Self::RECIPE, 0, &Packed { random_access: self.random_access, encoding, name: self.name(), pieces })
    }

    async fn read(&self, index: u64) -> Result<Payload> {
        let [Piece { file, skipped, split, .. }] = self.pieces(index) else {
            return Err(Error::failed("a bundle of files can be read only through its members"));
        };
        let content = match split {
            // The decoder starts once this stream has ended.
            _ if self.random_access && file.sha256.is_some() => {
                file.checked().await?.try_filter(|_| std::future::ready(false)).boxed()
            }
            _ if self.random_access => stream::empty().boxed(),
            Some(split) => file.saved(split.start + skipped..split.end + skipped).await?,
            None => file.plain(self.text).await?,
        };
        Ok(Payload { blocks: content.map_ok(Block::Plain).boxed(), count: Count::default() })
    }
}
